//! A private kube-apiserver with its etcd, and the objects that it holds.

use std::collections::BTreeMap;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use doorbuster::sandbox::{Port, Process, Scratch};

use super::{run, shipped, succeed};
use crate::support::*;

pub struct Cluster {
    processes: [Process; 2],
    _ports: [Port; 3],
    scratch: Scratch,
}

impl Cluster {
    pub async fn start() -> Self {
        let (scratch, ports) = (Scratch::new().unwrap(), [(); 3].map(|()| Port::claim().unwrap()));
        let [clients, peers] = [0, 1].map(|n| format!("http://{}", ports[n].address()));
        let mut etcd = Command::new("etcd");
        etcd.current_dir(scratch.path()).args([
            format!("--listen-client-urls={clients}"),
            format!("--advertise-client-urls={clients}"),
            format!("--listen-peer-urls={peers}"),
            format!("--initial-advertise-peer-urls={peers}"),
            format!("--initial-cluster=default={peers}"),
        ]);
        let etcd = Process::spawn(etcd, scratch.path().join("etcd.log")).unwrap();
        etcd.await_port(ports[0].number()).await.unwrap();

        let (key, token) = (rcgen::KeyPair::generate().unwrap(), uuid::Uuid::now_v7());
        scratch.write("accounts.key", key.serialize_pem()).unwrap();
        scratch.write("accounts.pub", key.public_key_pem()).unwrap();
        scratch.write("tokens.csv", format!("{token},test,test,system:masters")).unwrap();
        let mut server = Command::new("kube-apiserver");
        server.current_dir(scratch.path()).args([
            &format!("--etcd-servers={clients}"),
            &format!("--secure-port={}", ports[2].number()),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--cert-dir=.",
            "--token-auth-file=tokens.csv",
            "--service-account-issuer=test",
            "--service-account-key-file=accounts.pub",
            "--service-account-signing-key-file=accounts.key",
        ]);
        let server = Process::spawn(server, scratch.path().join("server.log")).unwrap();
        let address = format!("https://{}", ports[2].address());
        let kubeconfig = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": {"server": address, "certificate-authority": "apiserver.crt"}}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": "doorbuster"}}],
        });
        scratch.write("kubeconfig", kubeconfig.to_string()).unwrap();

        let cluster = Self { processes: [server, etcd], _ports: ports, scratch };
        let is_ready = || async { run(&mut cluster.kubectl(&["get", "--raw=/readyz"])).is_ok() };
        cluster.processes[0].await_ready(is_ready).await.unwrap();
        cluster
    }

    /// A command that knows of no other cluster, whatever the user's own kubeconfig says.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env("KUBECONFIG", self.scratch.path().join("kubeconfig")).env("HOME", self.scratch.path());
        command
    }

    fn kubectl(&self, arguments: &[&str]) -> Command {
        let mut command = self.command("kubectl");
        command.args(arguments);
        command
    }

    fn apply(&self, manifests: &str, options: &[&str]) -> Result<Value, String> {
        let file = self.scratch.write("manifests", manifests).unwrap();
        let mut apply = self.kubectl(&["apply", "--validate=strict", "--warnings-as-errors", "--output=json"]);
        run(apply.args(options).arg("--filename").arg(file)).map(|json| serde_json::from_str(&json).unwrap())
    }

    /// The objects of a kustomization, as the server stored them.
    pub fn install(&self, path: &str) -> Vec<Value> {
        let manifests = succeed(Command::new("kustomize").arg("build").arg(shipped(path)));
        let objects = self.apply(&manifests, &[]).unwrap_or_else(|said| panic!("{said}"));
        let objects = list(&objects["items"]).to_vec();
        assert!(of_kind(&objects, "Secret").is_empty(), "{path} holds a secret");
        for workload in [of_kind(&objects, "Deployment"), of_kind(&objects, "StatefulSet")].concat() {
            self.admit(&pod_of(workload)).unwrap_or_else(|said| panic!("{said}"));
        }
        objects
    }

    pub fn admit(&self, pod: &Value) -> Result<Value, String> {
        self.apply(&pod.to_string(), &["--dry-run=server"])
    }

    /// The entries of a ConfigMap or a Secret.
    pub fn data(&self, kind: &str, name: &Value) -> BTreeMap<String, String> {
        let object = succeed(&mut self.kubectl(&["get", kind, text(name), "--output=json"]));
        let decode = |value: &Value| match kind {
            "secret" => String::from_utf8(BASE64_STANDARD.decode(text(value)).unwrap()).unwrap(),
            _ => text(value).to_owned(),
        };
        let object: Value = serde_json::from_str(&object).unwrap();
        object["data"].as_object().unwrap().iter().map(|(key, value)| (key.clone(), decode(value))).collect()
    }

    /// The variables that a kubelet would give the container.
    pub fn environment(&self, container: &Value) -> BTreeMap<String, String> {
        let mut all = BTreeMap::new();
        for source in list(&container["envFrom"]) {
            all.extend(match source.get("secretRef") {
                Some(secret) => self.data("secret", &secret["name"]),
                None => self.data("configmap", &source["configMapRef"]["name"]),
            });
        }
        for variable in list(&container["env"]) {
            let value = match variable["valueFrom"].get("secretKeyRef") {
                Some(secret) => self.data("secret", &secret["name"])[text(&secret["key"])].clone(),
                None => text(&variable["value"]).to_owned(),
            };
            all.insert(text(&variable["name"]).to_owned(), value);
        }
        all
    }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is no string"))
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn of_kind<'a>(objects: &'a [Value], kind: &str) -> Vec<&'a Value> {
    objects.iter().filter(|object| object["kind"] == kind).collect()
}

pub fn named<'a>(objects: &'a [Value], kind: &str, name: &str) -> &'a Value {
    let found = of_kind(objects, kind).into_iter().find(|object| object["metadata"]["name"] == name);
    found.unwrap_or_else(|| panic!("there is no {kind} {name}"))
}

pub fn container(workload: &Value) -> &Value {
    &workload["spec"]["template"]["spec"]["containers"][0]
}

/// The pod that a controller would make.
pub fn pod_of(workload: &Value) -> Value {
    let mut spec = workload["spec"]["template"]["spec"].clone();
    let claims = list(&workload["spec"]["volumeClaimTemplates"]).iter().map(|claim| &claim["metadata"]["name"]);
    let claims = claims.map(|name| json!({"name": name, "persistentVolumeClaim": {"claimName": name}}));
    spec["volumes"] = list(&spec["volumes"]).iter().cloned().chain(claims).collect();
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "trial"}, "spec": spec})
}
