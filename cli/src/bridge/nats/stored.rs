//! A message as JetStream's API gives it, in JSON.
//!
//! The server stores whatever header it is sent, and the client drops its connection over one that it cannot parse. Read in
//! this form, no message can do that.

use std::time::SystemTime;

use async_nats::{HeaderMap, HeaderName, HeaderValue, Message};
use data_encoding::BASE64;
use serde::Deserialize;

#[derive(Debug, Deserialize)]
pub struct StoredMessage {
    #[serde(rename = "seq")]
    pub sequence: u64,
    subject: String,
    time: String,
    /// The headers and the payload, in Base64.
    #[serde(default)]
    hdrs: String,
    #[serde(default)]
    data: String,
}

impl StoredMessage {
    /// When the server stored the message.
    pub fn time(&self) -> SystemTime {
        let time = self.time.parse::<jiff::Timestamp>().ok().and_then(|time| time.try_into().ok());
        time.unwrap_or(SystemTime::UNIX_EPOCH)
    }

    pub fn payload(&self) -> Vec<u8> {
        BASE64.decode(self.data.as_bytes()).unwrap_or_default()
    }

    /// The message with those of its headers that are valid.
    pub fn to_message(&self) -> Message {
        let text = BASE64.decode(self.hdrs.as_bytes()).unwrap_or_default();
        let mut headers = HeaderMap::new();
        for (name, value) in String::from_utf8_lossy(&text).lines().filter_map(|line| line.split_once(':')) {
            if let (Ok(name), Ok(value)) = (name.parse::<HeaderName>(), value.trim().parse::<HeaderValue>()) {
                headers.append(name, value);
            }
        }
        let payload = self.payload();
        Message {
            subject: self.subject.as_str().into(),
            reply: None,
            length: payload.len(),
            payload: payload.into(),
            headers: Some(headers),
            status: None,
            description: None,
        }
    }
}
