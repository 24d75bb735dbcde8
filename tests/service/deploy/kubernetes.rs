//! The manifests, applied to a real kube-apiserver, and the binary run as they would run it. There is no kubelet, so no
//! pod starts: this test plays its part.

use std::collections::BTreeMap;
use std::io::Write;

use doorbuster::sandbox::{Port, Process, Scratch};
use futures_util::future::join_all;

use super::cluster::{Cluster, container, list, named, pod_of, text};
use super::{read, shipped, succeed};
use crate::support::*;

/// A Deployment's container as a process on loopback.
struct Pod {
    process: Process,
    spec: Value,
    /// By the container's names for them.
    ports: BTreeMap<String, Port>,
    admin_key: String,
    _scratch: Scratch,
}

impl Pod {
    fn start(cluster: &Cluster, deployment: &Value, stores: &Stores) -> Self {
        let (container, mut ports) = (container(deployment), BTreeMap::new());
        let variables = cluster.environment(container);
        let mut settings = variables.iter().fold(Settings::new(), |all, (name, value)| all.env(name, value));
        for key in ["http.listen", "http.admin_listen"] {
            let number: u16 = settings.get(key).unwrap().strip_prefix("0.0.0.0:").unwrap().parse().unwrap();
            let declared = list(&container["ports"]).iter().find(|port| port["containerPort"] == number);
            let port = Port::claim().unwrap();
            settings = settings.set(key, port.address());
            ports.insert(declared.map_or(key, |port| text(&port["name"])).to_owned(), port);
        }
        for key in ["redis.url", "redis.prefix", "mysql.url", "cache.channel"] {
            settings = settings.set(key, stores.settings().get(key).unwrap());
        }
        let (mut command, scratch) = (settings.command(BINARY), Scratch::new().unwrap());
        command.args(list(&container["args"]).iter().map(text));
        let process = Process::spawn(command, scratch.path().join("log")).unwrap();
        let admin_key = settings.get("auth.admin_key").unwrap().to_owned();
        Self { process, spec: deployment["spec"]["template"].clone(), ports, admin_key, _scratch: scratch }
    }

    fn url(&self, port: &Value) -> String {
        format!("http://{}", self.ports[text(port)].address())
    }

    async fn passes(&self, probe: &str) -> bool {
        let probe = &self.spec["spec"]["containers"][0][probe]["httpGet"];
        let reply = Api::new(self.url(&probe["port"]), "").get(text(&probe["path"])).try_send().await;
        reply.is_ok_and(|reply| reply.status == 200)
    }

    /// The URL behind a Service, which must select this pod.
    fn behind(&self, service: &Value) -> String {
        let selector = service["spec"]["selector"].as_object().unwrap();
        assert!(selector.iter().all(|(label, value)| self.spec["metadata"]["labels"][label] == *value));
        self.url(&service["spec"]["ports"][0]["targetPort"])
    }

    async fn stops_within_its_grace_period(&self) {
        self.process.signal(Signal::SIGTERM);
        eventually("readiness to fail", async || !self.passes("readinessProbe").await).await;
        assert!(self.passes("livenessProbe").await, "a draining pod is alive");
        let grace = Duration::from_secs(self.spec["spec"]["terminationGracePeriodSeconds"].as_u64().unwrap());
        assert!(self.process.wait(grace).await.unwrap().success());
    }
}

/// Starts both Deployments, buys through the Ingress's Service, and stops them.
async fn sells(cluster: &Cluster, objects: &[Value]) {
    let stores = Stores::shared().await;
    let pods = ["doorbuster-api", "doorbuster-worker"]
        .map(|name| Pod::start(cluster, named(objects, "Deployment", name), &stores));
    for pod in &pods {
        for probe in ["startupProbe", "readinessProbe", "livenessProbe"] {
            pod.process.await_ready(|| pod.passes(probe)).await.unwrap();
        }
        let scrape = &pod.spec["metadata"]["annotations"];
        let ports = list(&pod.spec["spec"]["containers"][0]["ports"]);
        let number: u16 = text(&scrape["prometheus.io/port"]).parse().unwrap();
        let port = ports.iter().find(|port| port["containerPort"] == number);
        let metrics = Api::new(pod.url(&port.unwrap()["name"]), "").get(text(&scrape["prometheus.io/path"])).await;
        assert!(metrics.text.contains("doorbuster_build_info"), "{metrics:?}");
    }

    let route = &named(objects, "Ingress", "doorbuster")["spec"]["rules"][0]["http"]["paths"][0];
    let public = pods[0].behind(named(objects, "Service", text(&route["backend"]["service"]["name"])));
    let api = Api::new(public, pods[0].behind(named(objects, "Service", "doorbuster-admin")));
    for path in ["/metrics", "/admin/v1/sales"] {
        api.get(path).bearer(&pods[0].admin_key).await.expect(404);
    }
    api.put_sale("s", sale(1)).bearer(&pods[0].admin_key).await.expect(201);
    let secret = &cluster.data("secret", &json!("doorbuster"))["DOORBUSTER_AUTH__BUYER_SECRET"];
    let token = succeed(Settings::new().set("auth.buyer_secret", secret).command(BINARY).args(["token", "buyer"]));
    let buy = async || api.buy("s", "buyer").bearer(token.trim()).await["status"] == "unpaid";
    eventually("the worker to write the api's order", buy).await;
    assert_eq!(api.audit("s").bearer(&pods[0].admin_key).await["ok"], true);
    join_all(pods.iter().map(Pod::stops_within_its_grace_period)).await;
}

/// Starts Redis with the StatefulSet's arguments and settings file, and asks it with the URL's password.
async fn the_overlays_redis_keeps_its_data(cluster: &Cluster, workload: &Value) {
    let (scratch, port, container) = (Scratch::new().unwrap(), Port::claim().unwrap(), container(workload));
    let volume = &workload["spec"]["template"]["spec"]["volumes"][0];
    for (name, contents) in cluster.data("configmap", &volume["configMap"]["name"]) {
        scratch.write(&name, contents).unwrap();
    }
    let mounts = list(&container["volumeMounts"]).iter().map(|mount| text(&mount["mountPath"]).to_owned());
    let mounts = mounts.map(|path| (path, scratch.path().display().to_string()));
    let variables = cluster.environment(container).into_iter().map(|(name, value)| (format!("$({name})"), value));
    let changes: Vec<_> = mounts.chain(variables).collect();
    let resolve = |argument| changes.iter().fold(text(argument).to_owned(), |text, (old, new)| text.replace(old, new));
    let mut command = servers().redis.create_command();
    command.args(list(&container["args"]).iter().map(resolve));
    command.args(["--bind", "127.0.0.1", "--port", &port.number().to_string()]);
    let redis = Process::spawn(command, scratch.path().join("log")).unwrap();
    redis.await_port(port.number()).await.unwrap();

    let url: url::Url = cluster.data("secret", &json!("doorbuster"))["DOORBUSTER_REDIS__URL"].parse().unwrap();
    assert_eq!(
        (json!(url.host_str()), json!(url.port())),
        (workload["spec"]["serviceName"].clone(), container["ports"][0]["containerPort"].clone())
    );
    let mut connection = std::net::TcpStream::connect(port.address()).unwrap();
    write!(connection, "AUTH {}\r\nINFO\r\nQUIT\r\n", url.password().unwrap()).unwrap();
    let info = std::io::read_to_string(connection).unwrap();
    assert!(
        info.starts_with("+OK") && info.contains("maxmemory_policy:noeviction") && info.contains("aof_enabled:1"),
        "{info}"
    );
}

#[tokio::test]
#[ignore = "needs kube-apiserver, etcd, kubectl and kustomize"]
async fn every_overlay_is_admitted_as_restricted_and_its_replicas_sell() {
    let cluster = Cluster::start().await;
    let base = cluster.install("k8s/base");
    succeed(&mut cluster.command(shipped("k8s/overlays/development/create-secrets.sh")));

    // Controls: the server does refuse what it should.
    let pod = pod_of(named(&base, "Deployment", "doorbuster-api"));
    for (field, value, complaint) in
        [("securityContext", json!({}), "PodSecurity"), ("imag", json!("x"), "unknown field")]
    {
        let mut pod = pod.clone();
        pod["spec"]["containers"][0][field] = value;
        assert!(cluster.admit(&pod).unwrap_err().contains(complaint));
    }

    let folders = std::fs::read_dir(shipped("k8s/overlays")).unwrap().map(|entry| entry.unwrap().file_name());
    let overlays: BTreeMap<_, _> =
        folders.map(|name| (name.clone(), cluster.install(&format!("k8s/overlays/{}", name.display())))).collect();
    let development = &overlays[std::ffi::OsStr::new("development")];
    the_overlays_redis_keeps_its_data(&cluster, named(development, "StatefulSet", "redis")).await;
    cluster.environment(container(named(development, "StatefulSet", "mysql")));
    join_all(overlays.values().map(|objects| sells(&cluster, objects))).await;
}

#[test]
fn the_image_agrees_with_the_crate_and_the_manifests() {
    let image = read("Dockerfile");
    assert!(image.contains(concat!("FROM rust:", env!("CARGO_PKG_RUST_VERSION"), "-")));
    assert!(read("k8s/base/kustomization.yaml").contains(concat!("newTag: ", env!("CARGO_PKG_VERSION"))));
    let user = image.lines().find_map(|line| line.strip_prefix("USER ")?.split(':').next()).unwrap();
    assert!(user != "0" && read("k8s/base/replica-patch.yaml").contains(&format!("runAsUser: {user}\n")));
}
