//! Entry point.

fn main() -> std::process::ExitCode {
    rooivalk_cloud::cli::main()
}
