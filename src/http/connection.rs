//! One connection to either port. actix's codec reads and writes HTTP/1.1; this moves its bytes and keeps its times.
//!
//! It stands in for actix's dispatcher, which gives every connection 16 KiB of buffers and every request a channel and
//! two timers. Among thousands of connections that memory is never in the CPU's cache. Here a connection that waits
//! holds no buffer, so each request gets the one that the last has just freed.

use std::{
    future::poll_fn,
    io,
    net::IpAddr,
    pin::{Pin, pin},
    task::{Context, Poll, ready},
    time::Duration,
};

use actix_http::{
    ConnectionType, Method, Request, Response, ServiceConfig, StatusCode, Version,
    body::{BodySize, BoxBody, MessageBody},
    error::ParseError,
    h1::{Codec, Message, MessageType},
};
use bytes::{Buf, Bytes, BytesMut};
use futures_util::{Stream, stream};
use tokio::{
    io::AsyncWriteExt,
    net::TcpStream,
    time::{sleep, timeout},
};
use tokio_util::{
    codec::{Decoder, Encoder},
    io::poll_read_buf,
};

/// For a new connection's first byte, and from a request's first byte to the end of its head.
const HEAD_TIMEOUT: Duration = Duration::from_secs(5);
const SEND_TIMEOUT: Duration = Duration::from_secs(30);
/// For each chunk of a streamed body. A client may process an export as it reads, so this exceeds `SEND_TIMEOUT`.
const CHUNK_SEND_TIMEOUT: Duration = Duration::from_secs(600);
/// Closing a socket that has unread bytes resets it, and the peer may then lose the answer.
const LINGER: Duration = Duration::from_secs(1);
/// Room for a browser's purchase.
const READ_BYTES: usize = 2560;
const RESPONSE_HEAD_BYTES: usize = 512;

pub struct Connection {
    pub peer: IpAddr,
    socket: TcpStream,
    codec: Codec,
    unread: BytesMut,
    /// The last request has not been read to its end, so nothing that follows can be taken for a request.
    in_request: bool,
    /// Whether the current request's method is `HEAD`.
    is_head_request: bool,
    /// The current request's HTTP version.
    version: Version,
}

impl Connection {
    pub fn new(socket: TcpStream, config: ServiceConfig) -> io::Result<Self> {
        socket.set_nodelay(true)?;
        let peer = socket.peer_addr()?.ip();
        Ok(Self {
            peer,
            socket,
            codec: Codec::new(config),
            unread: BytesMut::new(),
            in_request: false,
            is_head_request: false,
            version: Version::HTTP_11,
        })
    }

    /// Answers one request after another, until either side closes, or until it is idle for too long or after `stop`.
    pub async fn serve(
        mut self,
        stop: impl Future<Output = ()>,
        answer: impl AsyncFn(Request, &mut Self) -> Response<BoxBody>,
    ) -> io::Result<()> {
        let (mut idle, mut stop) = (pin!(sleep(HEAD_TIMEOUT)), pin!(stop));
        loop {
            if !self.skip_empty_lines() {
                tokio::select! {
                    biased;
                    read = poll_fn(|cx| self.poll_request_start(cx)) => read?,
                    () = &mut idle => return Ok(()),
                    () = &mut stop => return Ok(()),
                }
            }
            let response = match self.head().await {
                Ok(request) => answer(request, &mut self).await,
                Err(ParseError::Io(error)) => return Err(error),
                Err(ParseError::Timeout) => Response::new(StatusCode::REQUEST_TIMEOUT),
                Err(ParseError::TooLarge) => Response::new(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE),
                Err(_) => Response::new(StatusCode::BAD_REQUEST),
            };
            self.send(response).await?;
            match self.codec.config().keep_alive_deadline().filter(|_| self.codec.keep_alive()) {
                // actix's clock moves twice a second, so a busy connection seldom touches its timer.
                Some(deadline) if deadline == idle.deadline().into_std() => {}
                Some(deadline) => idle.as_mut().reset(deadline.into()),
                None => return Box::pin(self.close()).await,
            }
        }
    }

    /// The body of the request that is being answered.
    pub fn body(&mut self) -> impl Stream<Item = Result<Bytes, ParseError>> + Unpin {
        stream::poll_fn(|cx| {
            if !self.in_request {
                return Poll::Ready(None);
            }
            let Message::Chunk(chunk) = ready!(self.poll_message(cx))? else {
                return Poll::Ready(Some(Err(ParseError::Incomplete)));
            };
            self.in_request = chunk.is_some();
            Poll::Ready(chunk.map(Ok))
        })
    }

    /// Discards the empty lines that RFC 9112 section 2.2 allows between requests. Returns whether a request follows.
    fn skip_empty_lines(&mut self) -> bool {
        while let [b'\r' | b'\n', ..] = self.unread[..] {
            self.unread.advance(1);
            if self.unread.is_empty() {
                self.unread = BytesMut::new();
            }
        }
        !self.unread.is_empty()
    }

    fn poll_request_start(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_read(cx))?;
        if self.skip_empty_lines() {
            return Poll::Ready(Ok(()));
        }
        // Yields, so that an endless sequence of empty lines cannot starve the idle timer.
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    async fn head(&mut self) -> Result<Request, ParseError> {
        // So it stays if the head cannot be read, and the connection is then closed.
        self.in_request = true;
        let message = match self.decode()? {
            Some(message) => message,
            None => {
                let rest = timeout(HEAD_TIMEOUT, poll_fn(|cx| self.poll_message(cx)));
                Box::pin(rest).await.map_err(|_| ParseError::Timeout)??
            }
        };
        let Message::Item(request) = message else { return Err(ParseError::Incomplete) };
        self.in_request = self.codec.message_type() != MessageType::None;
        self.is_head_request = request.head().method == Method::HEAD;
        self.version = request.head().version;
        if request.head().expect() {
            self.write(b"HTTP/1.1 100 Continue\r\n\r\n").await?;
        }
        Ok(request)
    }

    fn poll_message(&mut self, cx: &mut Context<'_>) -> Poll<Result<Message<Request>, ParseError>> {
        loop {
            if let Some(message) = self.decode()? {
                return Poll::Ready(Ok(message));
            }
            ready!(self.poll_read(cx))?;
        }
    }

    fn decode(&mut self) -> Result<Option<Message<Request>>, ParseError> {
        let message = self.codec.decode(&mut self.unread)?;
        if self.unread.is_empty() {
            self.unread = BytesMut::new();
        }
        Ok(message)
    }

    fn poll_read(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.socket.poll_read_ready(cx))?;
        self.unread.reserve(READ_BYTES);
        match ready!(poll_read_buf(Pin::new(&mut self.socket), cx, &mut self.unread))? {
            0 => Poll::Ready(Err(io::ErrorKind::UnexpectedEof.into())),
            _ => Poll::Ready(Ok(())),
        }
    }

    async fn send(&mut self, response: Response<BoxBody>) -> io::Result<()> {
        if response.body().size() == BodySize::Stream {
            return Box::pin(self.send_stream(response)).await;
        }
        let bytes = self.encode(response)?;
        // The requests that have already arrived are read first. Their answers then leave together, and the peer is
        // woken once for many. Waking it costs more than a refusal does.
        tokio::task::yield_now().await;
        self.write(&bytes).await
    }

    /// An error in the body closes the connection without the last chunk, which clients report as a failure.
    async fn send_stream(&mut self, response: Response<BoxBody>) -> io::Result<()> {
        let (mut head, mut body) = response.into_parts();
        // HTTP/1.0 has no chunked encoding: closing the connection ends the body.
        let is_chunked = self.version >= Version::HTTP_11;
        head.head_mut().no_chunking(!is_chunked);
        if self.in_request || !is_chunked {
            head.head_mut().set_connection_type(ConnectionType::Close);
        }
        self.send_message(Message::Item((head, BodySize::Stream))).await?;
        if self.is_head_request {
            return Ok(());
        }
        while let Some(chunk) = poll_fn(|cx| Pin::new(&mut body).poll_next(cx)).await {
            let chunk = chunk.map_err(|error| io::Error::other(error.to_string()))?;
            // The codec encodes an empty chunk as the end of the body.
            if !chunk.is_empty() {
                self.send_message(Message::Chunk(Some(chunk))).await?;
            }
        }
        self.send_message(Message::Chunk(None)).await
    }

    async fn send_message(&mut self, message: Message<(Response<()>, BodySize)>) -> io::Result<()> {
        let mut bytes = BytesMut::new();
        self.codec.encode(message, &mut bytes)?;
        timeout(CHUNK_SEND_TIMEOUT, self.socket.write_all(&bytes)).await?
    }

    fn encode(&mut self, response: Response<BoxBody>) -> io::Result<BytesMut> {
        let (mut head, body) = response.into_parts();
        let body =
            body.try_into_bytes().map_err(|_| io::Error::other("a response body of known size must be in memory"))?;
        if self.in_request {
            head.head_mut().set_connection_type(ConnectionType::Close);
        }
        let mut bytes = BytesMut::with_capacity(RESPONSE_HEAD_BYTES + body.len());
        self.codec.encode(Message::Item((head, BodySize::Sized(body.len() as u64))), &mut bytes)?;
        self.codec.encode(Message::Chunk(Some(body)), &mut bytes)?;
        Ok(bytes)
    }

    async fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        // Nearly every answer fits the socket's buffer, and then no timer is needed.
        let written = match self.socket.try_write(bytes) {
            Ok(written) if written == bytes.len() => return Ok(()),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => 0,
            written => written?,
        };
        Box::pin(timeout(SEND_TIMEOUT, self.socket.write_all(&bytes[written..]))).await?
    }

    async fn close(mut self) -> io::Result<()> {
        if self.in_request || !self.unread.is_empty() {
            self.socket.shutdown().await?;
            timeout(LINGER, tokio::io::copy(&mut self.socket, &mut tokio::io::sink())).await??;
        }
        Ok(())
    }
}
