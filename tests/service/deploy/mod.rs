//! What ships for operators, run with the real programs that read it.

mod balancers;
mod cluster;
mod kubernetes;
mod monitoring;
mod proxy_requests;

use std::path::{Path, PathBuf};
use std::process::Command;

fn shipped(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn read(path: &str) -> String {
    std::fs::read_to_string(shipped(path)).unwrap()
}

/// Runs a program to its end: its output if it succeeded, else all that it said.
fn run(command: &mut Command) -> Result<String, String> {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let (out, errors) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    if output.status.success() { Ok(out.into()) } else { Err(format!("{command:?} failed:\n{out}{errors}")) }
}

#[track_caller]
fn succeed(command: &mut Command) -> String {
    run(command).unwrap_or_else(|said| panic!("{said}"))
}
