use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    // mysql_async pools up to 128 buffers, lets each keep 4 MiB, and has no other way to be told. The database sink's
    // statements fill them all in turn, which was measured at 46 MB for a copy from MySQL into MySQL.
    // SAFETY: no other thread exists yet.
    #[allow(unsafe_code)]
    unsafe {
        std::env::set_var("MYSQL_ASYNC_BUFFER_SIZE_CAP", "16384");
    }
    rowtide::main()
}
