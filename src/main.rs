//! The `tarview` command.

fn main() -> std::process::ExitCode {
    tarview::cli::main()
}
