//! Signed requests to an S3 store, over plain HTTP.

use super::Dialer;
use anyhow::{Context, Result, bail};
use aws_lc_rs::{digest, hmac};
use std::net::SocketAddr;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

pub(crate) const REGION: &str = "us-east-1";
const SIGNED_HEADERS: &str = "host;x-amz-content-sha256;x-amz-date";

pub(crate) struct AccessKey {
    pub id: String,
    pub secret: String,
}

/// Neither `path` nor `query` is escaped, so they must have no character that needs escaping.
pub(crate) struct Request<'a> {
    pub method: &'a str,
    pub path: &'a str,
    /// Pairs of the form `NAME=VALUE`, in order of name.
    pub query: &'a str,
    pub body: &'a str,
}

/// The store answered with an error.
#[derive(Debug, thiserror::Error)]
#[error("status {status}, {code}")]
pub(crate) struct Refusal {
    pub status: String,
    pub code: String,
}

impl Request<'_> {
    /// Returns the body of a successful reply. An error reply becomes a [`Refusal`]. There is no timeout.
    pub async fn send(&self, dialer: &Dialer, server: SocketAddr, key: &AccessKey) -> Result<String> {
        let Self { method, path, query, body } = self;
        let time = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%SZ").to_string();
        let authorization = self.authorization(&server.to_string(), &time, key);
        // With HTTP/1.0, the reply has no chunks, and ends when the connection closes.
        let request = format!(
            "{method} {path}?{query} HTTP/1.0\r\nhost: {server}\r\nx-amz-content-sha256: {}\r\nx-amz-date: {time}\r\n\
             authorization: {authorization}\r\ncontent-length: {}\r\n\r\n{body}",
            sha256(body),
            body.len()
        );
        let mut stream = dialer.connect(server).await?;
        stream.write_all(request.as_bytes()).await?;
        let mut reply = String::new();
        stream.read_to_string(&mut reply).await?;

        let (head, body) = reply.split_once("\r\n\r\n").context("the connection closed with no reply")?;
        let status = head.split(' ').nth(1).unwrap_or_default();
        if !status.starts_with('2') {
            let code = elements(body, "Code").next().unwrap_or(body.trim());
            bail!(Refusal { status: status.to_owned(), code: code.to_owned() });
        }
        Ok(body.to_owned())
    }

    /// Returns the header for AWS Signature Version 4. `time` is in the format of `x-amz-date`.
    fn authorization(&self, host: &str, time: &str, key: &AccessKey) -> String {
        let Self { method, path, query, body } = self;
        let body_hash = sha256(body);
        let headers = format!("host:{host}\nx-amz-content-sha256:{body_hash}\nx-amz-date:{time}\n");
        let canonical = format!("{method}\n{path}\n{query}\n{headers}\n{SIGNED_HEADERS}\n{body_hash}");
        let scope = format!("{time:.8}/{REGION}/s3/aws4_request");
        let to_sign = format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{}", sha256(&canonical));
        let sign = |key: Vec<u8>, text: &str| {
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), text.as_bytes()).as_ref().to_vec()
        };
        let signing_key = scope.split('/').fold(format!("AWS4{}", key.secret).into_bytes(), sign);
        let signature = hex::encode(sign(signing_key, &to_sign));
        format!("AWS4-HMAC-SHA256 Credential={}/{scope},SignedHeaders={SIGNED_HEADERS},Signature={signature}", key.id)
    }
}

fn sha256(text: &str) -> String {
    hex::encode(digest::digest(&digest::SHA256, text.as_bytes()))
}

/// Returns the content of each XML element with this name. The elements must have no attributes.
pub(crate) fn elements<'a>(xml: &'a str, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let end = format!("</{name}>");
    let starts: Vec<&str> = xml.split(&format!("<{name}>")).skip(1).collect();
    starts.into_iter().filter_map(move |rest| Some(rest.split_once(&end)?.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signature_matches_the_example_in_the_s3_reference() {
        let key = AccessKey { id: "example".to_owned(), secret: "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY".to_owned() };
        let request = Request { method: "GET", path: "/", query: "lifecycle=", body: "" };
        let header = request.authorization("examplebucket.s3.amazonaws.com", "20130524T000000Z", &key);
        assert!(header.ends_with("=fea454ca298b7da1c68078a5d1bdbfbbe0d65c699e0f91ac7a200a0136783543"), "{header}");
    }

    #[test]
    fn an_element_is_not_confused_with_one_whose_name_is_longer() {
        let xml = "<KeyCount>2</KeyCount><Contents><Key>a</Key></Contents><Contents><Key>b</Key></Contents>";
        assert_eq!(Vec::from_iter(elements(xml, "Key")), ["a", "b"]);
    }
}
