//! The `tarview` command.

#[global_allocator]
static ALLOCATOR: tarview::cli::ExitWhenFull = tarview::cli::ExitWhenFull;

fn main() -> std::process::ExitCode {
    tarview::cli::main()
}
