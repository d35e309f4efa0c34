//! The `rooivalk-agent` program.

fn main() -> std::process::ExitCode {
    rooivalk_agent::cli::main()
}
