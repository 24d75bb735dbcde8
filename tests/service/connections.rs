//! HTTP/1.1 on both ports, over raw sockets: however a request is sent, and however a connection ends.

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};

use crate::support::*;

const BODY: &str = r#"{"items":[{"item":"item"}]}"#;
const LAST: &str = "GET /healthz HTTP/1.1\r\nhost: shop\r\nconnection: close\r\n\r\n";

fn purchase_head(buyer: &str, framing: &str) -> String {
    let headers = format!("idempotency-key: k\r\nauthorization: Bearer {}\r\n{framing}", token(buyer));
    format!("POST /v1/sales/s/orders HTTP/1.1\r\nhost: shop\r\n{headers}\r\n\r\n")
}

fn purchase(buyer: &str) -> String {
    purchase_head(buyer, &format!("content-length: {}", BODY.len())) + BODY
}

async fn send(node: &Node, text: &str) -> TcpStream {
    send_to(&node.url, text).await
}

async fn send_to(url: &str, text: &str) -> TcpStream {
    let mut socket = TcpStream::connect(url.trim_start_matches("http://")).await.unwrap();
    socket.set_nodelay(true).unwrap();
    socket.write_all(text.as_bytes()).await.unwrap();
    socket
}

/// All that comes until the replica closes the connection.
async fn rest(mut socket: TcpStream) -> String {
    let mut text = String::new();
    timeout(PATIENCE, socket.read_to_string(&mut text)).await.expect("the connection to close").unwrap();
    text
}

async fn statuses(socket: TcpStream) -> Vec<u16> {
    rest(socket).await.split("HTTP/1.").skip(1).map(|answer| answer[2..5].parse().unwrap()).collect()
}

#[tokio::test]
async fn a_purchase_may_be_pipelined_dripped_chunked_or_announced() {
    let fleet = Fleet::start(1).await;
    let node = &fleet[0];
    fleet.open_sale("s", sale(10)).await;

    let pipelined = [&purchase("ann"), &purchase("bob"), &purchase("ann"), LAST].concat();
    assert_eq!(statuses(send(node, &pipelined).await).await, [201, 201, 200, 200]);

    let mut dripped = send(node, "").await;
    for bytes in (purchase("cat") + LAST).as_bytes().chunks(7) {
        dripped.write_all(bytes).await.unwrap();
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    assert_eq!(statuses(dripped).await, [201, 200]);

    let chunks: String = [&BODY[..9], &BODY[9..], ""].map(|chunk| format!("{:x}\r\n{chunk}\r\n", chunk.len())).concat();
    let chunked = purchase_head("dan", "transfer-encoding: chunked") + &chunks + LAST;
    assert_eq!(statuses(send(node, &chunked).await).await, [201, 200]);

    let expecting = format!("expect: 100-continue\r\ncontent-length: {}", BODY.len());
    let (mut announced, mut go_on) = (send(node, &purchase_head("eve", &expecting)).await, [0; 25]);
    announced.read_exact(&mut go_on).await.unwrap();
    assert_eq!(&go_on, b"HTTP/1.1 100 Continue\r\n\r\n");
    announced.write_all([BODY, LAST].concat().as_bytes()).await.unwrap();
    assert_eq!(statuses(announced).await, [201, 200]);

    let mut half_closed = send(node, &purchase("fay")).await;
    half_closed.shutdown().await.unwrap();
    assert_eq!(statuses(half_closed).await, [201]);
    fleet.close("s").await;
}

#[tokio::test]
async fn head_gets_no_body_and_http_1_0_gets_one_answer() {
    let fleet = Fleet::start(1).await;
    let text = rest(send(&fleet[0], &format!("HEAD /healthz HTTP/1.1\r\nhost: shop\r\n\r\n{LAST}")).await).await;
    assert_eq!((text.matches("content-length: 18").count(), text.matches("alive").count()), (2, 1), "{text}");
    assert_eq!(statuses(send(&fleet[0], &format!("GET /healthz HTTP/1.0\r\n\r\n{LAST}")).await).await, [200]);
}

#[tokio::test]
async fn answers_that_are_read_late_arrive_whole() {
    let fleet = Fleet::with(1, |settings| settings.set("limits.per_address_rps", 0)).await;
    let script = fleet[0].get("/buy.js").await.expect(200).text;
    // More than the sockets' buffers hold.
    let count = (16 << 20) / script.len();
    let socket = send(&fleet[0], &("GET /buy.js HTTP/1.1\r\nhost: shop\r\n\r\n".repeat(count) + LAST)).await;
    tokio::time::sleep(Duration::from_millis(500)).await;
    assert_eq!(rest(socket).await.matches(&script).count(), count);
}

#[tokio::test]
async fn nothing_behind_a_request_that_cannot_be_read_is_taken_for_another() {
    let fleet = Fleet::start(1).await;
    fleet.open_sale("s", sale(1)).await;
    for (broken, status) in [
        ("not http\r\n\r\n".into(), 400),
        (purchase_head("ann", "content-length: 5\r\ntransfer-encoding: chunked"), 400),
        (purchase_head("ann", "transfer-encoding: chunked") + "zz\r\n", 400),
        (purchase_head("ann", &format!("cookie: {}", "x".repeat(1 << 20))), 431),
        (purchase_head("ann", "content-length: 1000000") + &" ".repeat(400_000), 413),
    ] {
        assert_eq!(statuses(send(&fleet[0], &(broken + &purchase("bob"))).await).await, [status]);
    }
    assert_eq!(fleet[0].stock("s").await["available"], 1);
}

#[tokio::test]
async fn a_silent_a_slow_and_an_idle_connection_are_closed() {
    let fleet = Fleet::with(1, |settings| settings.set("http.keep_alive_ms", 200)).await;
    let (silent, slow) = (send(&fleet[0], "").await, send(&fleet[0], "GET /healthz HTTP/1.1\r\nhost").await);
    let idle = send(&fleet[0], "GET /healthz HTTP/1.1\r\nhost: shop\r\n\r\n").await;
    assert_eq!(statuses(idle).await, [200]);
    assert_eq!(statuses(slow).await, [408]);
    assert_eq!(rest(silent).await, "");
}

/// Misread as the start of a request, the CRLF would get a 408 before the idle connection closes.
#[tokio::test]
async fn crlf_after_a_body_is_ignored() {
    let fleet = Fleet::with(1, |settings| settings.set("http.keep_alive_ms", 1000)).await;
    let request = "POST /healthz HTTP/1.1\r\nhost: shop\r\ncontent-length: 2\r\n\r\n{}\r\n";
    for url in [&fleet[0].url, &fleet[0].admin_url] {
        assert_eq!(statuses(send_to(url, request).await).await, [200]);
        assert_eq!(statuses(send_to(url, &[request, LAST].concat()).await).await, [200, 200]);

        let mut socket = send_to(url, request.trim_end()).await;
        socket.readable().await.unwrap();
        socket.write_all(b"\r\n").await.unwrap();
        assert_eq!(statuses(socket).await, [200]);
    }
}

/// Over a raw socket, because HTTP clients remove dot segments.
#[tokio::test]
async fn dot_segment_is_not_found() {
    let fleet = Fleet::start(1).await;
    for path in ["/sales/..", "/sales/.", "/sales/../", "/assets/../storefront/buy.js"] {
        let requests = format!("GET {path} HTTP/1.1\r\nhost: shop\r\n\r\n{LAST}");
        assert_eq!(statuses(send(&fleet[0], &requests).await).await, [404, 200], "{path}");
    }
}

fn build_export_request(method: &str, version: &str) -> String {
    let headers = format!("host: shop\r\nconnection: keep-alive\r\nauthorization: Bearer {READ_KEY}");
    format!("{method} /admin/v1/sales/s/orders.csv {version}\r\n{headers}\r\n\r\n")
}

#[tokio::test]
async fn head_of_a_stream_has_no_body() {
    let fleet = Fleet::start(1).await;
    fleet.open_sale("s", sale(1)).await;
    let text = rest(send_to(&fleet[0].admin_url, &(build_export_request("HEAD", "HTTP/1.1") + LAST)).await).await;
    let (head, remainder) = text.split_once("\r\n\r\n").unwrap();
    assert!(head.starts_with("HTTP/1.1 200") && remainder.starts_with("HTTP/1.1 200"), "{text}");
}

#[tokio::test]
async fn http_1_0_stream_is_not_chunked() {
    let fleet = Fleet::start(1).await;
    fleet.open_sale("s", sale(1)).await;
    let text = rest(send_to(&fleet[0].admin_url, &build_export_request("GET", "HTTP/1.0")).await).await;
    let (_, body) = text.split_once("\r\n\r\n").unwrap();
    assert!(body.starts_with("\u{feff}id,sale,") && body.lines().count() == 1, "{text}");
}
