//! The `doorbuster` binary: what holds for the whole process, then the command line.

use std::process::ExitCode;

use nix::sys::resource::{Resource, getrlimit, setrlimit};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds with only a C compiler")]
    rustls::crypto::ring::default_provider().install_default().expect("nothing has used TLS yet");
    if let Err(error) = raise_open_file_limit() {
        eprintln!("warning: cannot raise the limit on open files: {error}");
    }
    doorbuster::cli::run()
}

/// Each connection is a file, and the usual soft limit is 1,024 or less.
fn raise_open_file_limit() -> nix::Result<()> {
    // macOS reports no hard limit, yet refuses a soft one above this.
    let ceiling = if cfg!(target_os = "macos") { 10_240 } else { 1 << 20 };
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, hard.min(ceiling).max(soft), hard)
}
