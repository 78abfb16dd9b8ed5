/// With glibc's allocator, fragmentation adds a quarter to the memory that a backlog needs.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    // By default, freed pages stay resident for a second, which is as long as a burst lasts.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
    metal_csr_approver::cli::main()
}
