//! Clients that `openapi-typescript` and `openapi-python-client` generate from the document, with default options.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use doorbuster::sandbox::{Process, Scratch};

use crate::{cli::run, support::*};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const REQUIREMENTS: &str =
    "this test needs `npm ci --prefix tests/browser`, and on PATH: pip install 'openapi-python-client==0.29.*'";

/// Writes `openapi.json` and the named program of `tests/fixtures/clients` to a new directory.
async fn create_project(program_name: &str) -> (Scratch, Value) {
    let scratch = Scratch::new().unwrap();
    let document = run(&Settings::new(), &["openapi"]).await.succeeded().json();
    scratch.write("openapi.json", document.to_string()).unwrap();
    std::fs::copy(format!("{ROOT}/tests/fixtures/clients/{program_name}"), scratch.path().join(program_name)).unwrap();
    (scratch, document)
}

fn list_operation_ids(document: &Value) -> impl Iterator<Item = &str> {
    let operations =
        document["paths"].as_object().unwrap().values().flat_map(|path| path.as_object().unwrap().values());
    operations.map(|operation| operation["operationId"].as_str().unwrap())
}

fn get_node_program(name: &str) -> PathBuf {
    Path::new(ROOT).join("tests/browser/node_modules/.bin").join(name)
}

/// Asserts that `program` succeeds in `scratch` and prints no warning.
async fn run_program(scratch: &Scratch, program: &Path, arguments: &[&str]) {
    let mut command = Command::new(program);
    command.args(arguments).current_dir(scratch.path()).env("no_proxy", "*");
    let process = Process::spawn(command, scratch.path().join("output.log")).expect(REQUIREMENTS);
    let status = process.wait(5 * PATIENCE).await.unwrap();
    let output = process.log();
    let has_warning = output.to_lowercase().contains("warn") || output.contains('⚠');
    assert!(status.success() && !has_warning, "{program:?} exited with {status}:\n{output}");
}

#[tokio::test]
#[ignore = "needs openapi-typescript"]
async fn typescript_client_type_checks() {
    let (scratch, document) = create_project("usage.ts").await;
    run_program(&scratch, &get_node_program("openapi-typescript"), &["openapi.json", "--output", "api.d.ts"]).await;
    let declarations = std::fs::read_to_string(scratch.path().join("api.d.ts")).unwrap();
    for id in list_operation_ids(&document) {
        assert!(declarations.contains(&format!("operations[\"{id}\"]")), "operation {id} was skipped");
    }
    run_program(&scratch, &get_node_program("tsc"), &["--strict", "--noEmit", "--lib", "es2023", "usage.ts"]).await;
}

#[tokio::test]
#[ignore = "needs openapi-python-client"]
async fn python_client_runs_a_sale() {
    let (scratch, document) = create_project("usage.py").await;
    let generator = which::which("openapi-python-client").expect(REQUIREMENTS);
    run_program(&scratch, &generator, &["generate", "--path", "openapi.json", "--meta", "none"]).await;
    let tag_directories = std::fs::read_dir(scratch.path().join("doorbuster_client/api")).unwrap();
    let tag_directories: Vec<_> = tag_directories.map(|entry| entry.unwrap().path()).collect();
    for id in list_operation_ids(&document) {
        let is_generated = tag_directories.iter().any(|directory| directory.join(format!("{id}.py")).exists());
        assert!(is_generated, "operation {id} was skipped");
    }

    let fleet = Fleet::with(1, |settings| settings.set("limits.per_buyer_rps", 0)).await;
    // The generator's environment has the client's dependencies.
    let python = generator.with_file_name("python");
    run_program(&scratch, &python, &["usage.py", &fleet[0].url, &fleet[0].admin_url, ADMIN_KEY, &token("ann")]).await;
    assert_eq!(fleet[0].stock("s").await["paid"], 1);
}
