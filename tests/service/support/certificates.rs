//! A certificate authority made for one test, and a server certificate from it.

use std::process::Command;

use doorbuster::sandbox::{Scratch, Tls};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

pub struct Certificates {
    pub tls: Tls,
    _scratch: Scratch,
}

impl Certificates {
    /// `name` is the one host name or address for which the server's certificate is valid.
    pub fn new(name: &str) -> Self {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "Test authority");
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let certificate = CertificateParams::new([name.to_owned()]).unwrap().signed_by(&key, &authority).unwrap();

        let scratch = Scratch::new().unwrap();
        let tls = Tls {
            ca_file: scratch.write("ca.pem", authority.pem()).unwrap(),
            cert_file: scratch.write("cert.pem", certificate.pem()).unwrap(),
            key_file: scratch.write("key.pem", key.serialize_pem()).unwrap(),
        };
        Self { tls, _scratch: scratch }
    }

    /// A self-signed X.509 v1 certificate, which rcgen cannot generate.
    pub fn generate_v1() -> Self {
        let scratch = Scratch::new().unwrap();
        let arguments = "req -config /dev/null -newkey rsa:2048 -nodes -subj /CN=test -keyout key.pem -out cert.pem";
        let run_openssl = |flag: &str| {
            let mut command = Command::new("openssl");
            command.args(arguments.split(' ')).arg(flag).current_dir(scratch.path());
            command.output().expect("cannot run openssl").status.success()
        };
        // Before OpenSSL 3.2 there is no `-x509v1`, and a certificate without extensions is v1.
        assert!(run_openssl("-x509v1") || run_openssl("-x509"), "openssl {arguments} failed");
        let cert_file = scratch.path().join("cert.pem");
        let tls = Tls { ca_file: cert_file.clone(), cert_file, key_file: scratch.path().join("key.pem") };
        Self { tls, _scratch: scratch }
    }

    pub fn ca_file(&self) -> &str {
        self.tls.ca_file.to_str().unwrap()
    }
}
