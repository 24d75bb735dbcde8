//! How a URL that an operator has named is called.

use reqwest::{Client, ClientBuilder};
use url::{Host, Url};

pub fn client_for(url: &Url) -> ClientBuilder {
    let mut client = Client::builder().user_agent(concat!("doorbuster/", env!("CARGO_PKG_VERSION")));
    if url.scheme() == "http" {
        // Otherwise a machine with no certificate store could not even speak plain HTTP.
        client = client.tls_certs_only([]);
    }
    if url.host().is_some_and(is_loopback) { client.no_proxy() } else { client }
}

fn is_loopback(host: Host<&str>) -> bool {
    match host {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    }
}
