//! Which server certificates are accepted from Redis: announced addresses and self-signed certificates.

use doorbuster::sandbox::{Cluster, Port, Redis, RedisOptions, Scratch, Tls};
use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair, date_time_ymd};

use crate::support::*;

/// A CA:TRUE certificate that is also the server's, as `openssl req -x509` creates.
struct SelfSignedCertificate {
    tls: Tls,
    _scratch: Scratch,
}

impl SelfSignedCertificate {
    fn generate(name: &str, expiry_year: i32) -> Self {
        let mut params = CertificateParams::new([name.to_owned()]).unwrap();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.not_after = date_time_ymd(expiry_year, 1, 1);
        let key = KeyPair::generate().unwrap();
        let scratch = Scratch::new().unwrap();
        let cert_file = scratch.write("cert.pem", params.self_signed(&key).unwrap().pem()).unwrap();
        let key_file = scratch.write("key.pem", key.serialize_pem()).unwrap();
        Self { tls: Tls { ca_file: cert_file.clone(), cert_file, key_file }, _scratch: scratch }
    }
}

fn create_options(tls: &Tls) -> RedisOptions {
    RedisOptions { tls: Some(tls.clone()), ..Default::default() }
}

async fn start_fleet(url: String, trusted: &Tls) -> Fleet {
    Fleet::with(1, |settings| settings.set("redis.url", url).set("redis.ca_file", trusted.ca_file.display())).await
}

async fn assert_sells(url: String, trusted: &Tls) {
    let fleet = start_fleet(url, trusted).await;
    fleet.open_sale("s", sale(2)).await;
    fleet.close("s").await;
}

async fn assert_rejected(presented: &Tls, trusted: &Tls, cause: &str) {
    let redis = Redis::start_with(servers(), create_options(presented)).await.unwrap();
    start_fleet(redis.url(), trusted).await[0].logs(cause).await;
    assert_eq!(redis.command(&["DBSIZE"]).await.unwrap(), 0);
}

#[tokio::test]
async fn announced_address_accepts_configured_host() {
    let certificates = Certificates::new("localhost");
    let cluster = Cluster::start(servers(), create_options(&certificates.tls)).await.unwrap();
    assert_sells(cluster.url().replace("127.0.0.1", "localhost"), &certificates.tls).await;
}

/// Starts a seed at `localhost` that announces the IP address and port of `announced`.
async fn start_announcing_seed(seed_tls: &Tls, announced: &Redis, bus_port: &Port) -> (Redis, String) {
    let mut options = create_options(seed_tls);
    options.config = vec![
        format!("cluster-enabled yes\ncluster-port {}", bus_port.number()),
        format!("cluster-announce-ip 127.0.0.1\ncluster-announce-tls-port {}", announced.port()),
    ];
    let seed = Redis::start_with(servers(), options).await.unwrap();
    seed.command(&["CLUSTER", "ADDSLOTSRANGE", "0", "16383"]).await.unwrap();
    let url = format!("rediss-cluster://localhost:{}", seed.port());
    (seed, url)
}

/// Runs `check` on a fleet whose seed announces a server with a trusted certificate for `name`.
async fn check_announced_server(name: &str, check: impl AsyncFnOnce(Fleet)) {
    let seed_certificates = Certificates::new("localhost");
    let announced_certificate = SelfSignedCertificate::generate(name, 2100);
    let announced = Redis::start_with(servers(), create_options(&announced_certificate.tls)).await.unwrap();
    let bus_port = Port::claim().unwrap();
    let (_seed, url) = start_announcing_seed(&seed_certificates.tls, &announced, &bus_port).await;
    let bundle = [&seed_certificates.tls, &announced_certificate.tls].map(|tls| std::fs::read(&tls.ca_file).unwrap());
    let scratch = Scratch::new().unwrap();
    let trusted =
        Tls { ca_file: scratch.write("bundle.pem", bundle.concat()).unwrap(), ..seed_certificates.tls.clone() };
    check(start_fleet(url, &trusted).await).await;
}

#[tokio::test]
async fn announced_address_accepts_own_name() {
    check_announced_server("127.0.0.1", async |fleet| {
        fleet.open_sale("s", sale(2)).await;
        fleet.close("s").await;
    })
    .await;
}

#[tokio::test]
async fn announced_address_rejects_other_name() {
    check_announced_server("other.test", async |fleet| {
        fleet[0].logs("NotValidForName").await;
        assert_eq!(fleet[0].outages("redis_discovery"), (0, 0), "the seed's certificate is valid");
    })
    .await;
}

#[tokio::test]
async fn self_signed_is_accepted() {
    let certificate = SelfSignedCertificate::generate("127.0.0.1", 2100);
    let redis = Redis::start_with(servers(), create_options(&certificate.tls)).await.unwrap();
    assert_sells(redis.url(), &certificate.tls).await;
}

#[tokio::test]
async fn self_signed_rejects_other_name() {
    let certificate = SelfSignedCertificate::generate("other.test", 2100);
    assert_rejected(&certificate.tls, &certificate.tls, "NotValidForName").await;
}

#[tokio::test]
async fn self_signed_rejects_other_certificate() {
    let [presented, trusted] = [(); 2].map(|()| SelfSignedCertificate::generate("127.0.0.1", 2100));
    assert_rejected(&presented.tls, &trusted.tls, "InvalidCertificate").await;
}

#[tokio::test]
async fn self_signed_rejects_expired() {
    let certificate = SelfSignedCertificate::generate("127.0.0.1", 2020);
    assert_rejected(&certificate.tls, &certificate.tls, "Expired").await;
}
