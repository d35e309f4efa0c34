//! Manual pages and shell completions for the package, written from the command line's own definition.

use std::path::PathBuf;

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;
use rooivalk_agent::cli::Cli;

/// Writes the agent's manual pages and shell completions.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Gets the folders `man` and `completions`.
    folder: PathBuf,
}

/// Writes them.
pub fn run(Args { folder }: Args) -> Result<()> {
    let (man, completions) = (folder.join("man"), folder.join("completions"));
    std::fs::create_dir_all(&man)?;
    std::fs::create_dir_all(&completions)?;
    clap_mangen::generate_to(Cli::command(), man)?;
    for shell in [Shell::Bash, Shell::Zsh, Shell::Fish] {
        clap_complete::generate_to(shell, &mut Cli::command(), "rooivalk-agent", &completions)?;
    }
    Ok(())
}
