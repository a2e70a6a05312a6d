//! The NATS connection, and the one task that reads and writes it.

use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use async_nats::{Client, ConnectOptions, ServerAddr, Subject, Subscriber};
use bytes::Bytes;
use futures::StreamExt;
use percent_encoding::percent_decode_str;
use tokio::time::{Instant, sleep, timeout};
use uuid::Uuid;
use xxhash_rust::xxh3::xxh3_64;

use super::wire::HEADER_BYTES;
use super::{Link, inbound};
use crate::node::Node;
use crate::{ClusterError, ClusterSettings};

/// An acknowledgement waits up to this long for a frame to ride on.
const TICK: Duration = Duration::from_millis(20);
/// A frame that the client has no room for by then counts as lost.
const PUBLISH_TIMEOUT: Duration = Duration::from_millis(500);

pub(crate) struct Connection {
    pub(super) client: Client,
    pub(super) prefix: String,
    frames: Subscriber,
    news: Subscriber,
}

pub(super) fn subject(prefix: &str, node: Uuid) -> Subject {
    format!("{prefix}.{}", node.simple()).into()
}

fn unreadable(path: &Path) -> impl FnOnce(std::io::Error) -> String {
    move |error| format!("cannot read {}: {error}", path.display())
}

async fn connect(
    servers: &[ServerAddr],
    settings: &ClusterSettings,
) -> Result<Client, async_nats::Error> {
    let pause =
        |attempts: usize| Duration::from_millis(50 * attempts.saturating_sub(1).min(10) as u64);
    let mut nats = ConnectOptions::new()
        .name("quillon")
        .client_capacity(256)
        .ping_interval(settings.lease / 5)
        .reconnect_delay_callback(pause);
    let plain = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let login = servers
        .iter()
        .find_map(|it| Some((it.username()?, it.password())));
    nats = match login {
        Some((user, Some(password))) => nats.user_and_password(plain(user), plain(password)),
        Some((token, None)) => nats.token(plain(token)),
        None => nats,
    };
    if let Some(path) = &settings.credentials_file {
        nats = nats
            .credentials_file(path)
            .await
            .map_err(unreadable(path))?;
    }
    if let Some(path) = &settings.ca_file {
        // The client's own error would not name the file.
        std::fs::read(path).map_err(unreadable(path))?;
        nats = nats.add_root_certificates(path.into()).require_tls(true);
    }
    Ok(nats.connect(servers).await?)
}

impl Connection {
    pub(crate) async fn open(
        system: &str,
        node: Uuid,
        settings: &ClusterSettings,
    ) -> Result<Self, ClusterError> {
        let servers = settings
            .servers()
            .map_err(|problem| ClusterError::invalid("url", problem))?;
        // A system's name may hold what a subject must not.
        let prefix = format!("quillon.{:016x}", xxh3_64(system.as_bytes()));
        let open = async {
            let client = connect(&servers, settings).await?;
            Ok::<_, async_nats::Error>(Self {
                frames: client.subscribe(subject(&prefix, node)).await?,
                news: client.subscribe(format!("{prefix}.news")).await?,
                client,
                prefix,
            })
        };
        let connection = open.await.map_err(|cause| {
            let places = servers
                .iter()
                .map(|it| format!("{}:{}", it.host(), it.port()));
            ClusterError::Nats {
                servers: Vec::from_iter(places).join(", "),
                cause: cause.to_string(),
            }
        })?;
        let (most, size) = (connection.client.max_payload(), settings.max_message_len());
        if size.max(HEADER_BYTES).saturating_add(HEADER_BYTES) > most {
            let problem = format!(
                "NATS takes {most} bytes at once, too few for {size} and a header of {HEADER_BYTES}; lower this, or raise the server's `max_payload`"
            );
            return Err(ClusterError::invalid("max-message-size", problem));
        }
        Ok(connection)
    }

    /// However it ends, all that waits to be sent is accounted for.
    pub(crate) fn pump(self, node: Arc<Node>) -> impl Future<Output = ()> {
        struct Shut(Arc<Node>);

        impl Drop for Shut {
            fn drop(&mut self) {
                self.0.shut();
            }
        }

        let node = Shut(node);
        async move {
            let node = node;
            self.run(&node.0).await;
        }
    }

    async fn run(mut self, node: &Arc<Node>) {
        let transport = &node.transport;
        let (mut tick, mut is_busy, mut strays) = (pin!(sleep(TICK)), false, 0_u64);
        while !transport.is_closing.load(SeqCst) {
            tokio::select! {
                Some(frame) = self.frames.next() => if !inbound::receive(node, &frame.payload) {
                    strays += 1;
                    if strays.is_power_of_two() {
                        tracing::warn!(strays, "a frame was ignored: it is damaged, or from another version of Quillon");
                    }
                },
                Some(_) = self.news.next() => node.review_now.notify_one(),
                () = transport.origin.work.notified() => {}
                () = &mut tick, if is_busy => {
                    let now = Instant::now();
                    transport.links().iter().for_each(|link| link.tick(node, now));
                    tick.as_mut().reset(now + TICK);
                }
            }
            let was_busy = std::mem::take(&mut is_busy);
            for link in transport.links() {
                is_busy |= link.tend(node);
                link.make_room();
                self.send(node, &link, false).await;
            }
            if is_busy && !was_busy && tick.is_elapsed() {
                tick.as_mut().reset(Instant::now() + TICK);
            }
            if transport.has_news.swap(false, SeqCst) {
                let news = format!("{}.news", self.prefix);
                self.publish(node, news.into(), Bytes::new()).await;
            }
        }
        for link in transport.links() {
            self.send(node, &link, true).await;
        }
        if transport.is_connected() {
            let _ = timeout(PUBLISH_TIMEOUT, self.client.flush()).await;
        }
    }

    /// While NATS is away nothing is taken from a link, so its messages stay out of doubt.
    async fn send(&self, node: &Node, link: &Link, is_last: bool) {
        while node.transport.is_connected()
            && let Some(frame) = link.next_frame(is_last)
            && self.publish(node, link.subject.clone(), frame.into()).await
            && !is_last
        {}
    }

    async fn publish(&self, node: &Node, subject: Subject, payload: Bytes) -> bool {
        let published = timeout(PUBLISH_TIMEOUT, self.client.publish(subject, payload));
        node.transport.is_connected() && matches!(published.await, Ok(Ok(())))
    }
}
