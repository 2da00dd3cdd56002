//! A minimal HTTP server on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

pub struct Request {
    /// The path, without the query string.
    pub path: String,
    pub headers: Vec<String>,
}

pub struct Response {
    pub status: u16,
    pub body: Vec<u8>,
}

/// Answers requests with `respond` until the tests end. Returns the server's URL.
pub fn serve(respond: impl Fn(&Request) -> Response + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let request_line = lines.next().unwrap_or_default();
            let path = request_line.split([' ', '?']).nth(1).unwrap_or_default().to_owned();
            let headers = lines.take_while(|line| !line.is_empty()).collect();
            let Response { status, body } = respond(&Request { path, headers });
            let head = format!("HTTP/1.1 {status} \r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len());
            // The client may have hung up already.
            let _ = stream.write_all(&[head.into_bytes(), body].concat());
        }
    });
    url
}
