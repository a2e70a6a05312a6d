//! The NATS connection, and the I/O task that reads and writes it.

use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use async_nats::{Client, ConnectOptions, ServerAddr, Subject, Subscriber};
use bytes::Bytes;
use futures::StreamExt;
use percent_encoding::percent_decode_str;
use quillon_core::{ActorSystem, Registry};
use tokio::time::{Instant, sleep, timeout};
use uuid::Uuid;
use xxhash_rust::xxh3::xxh3_64;

use super::endpoint::Endpoint;
use super::inbound;
use super::link::Link;
use super::peers::Transport;
use super::upcalls::Listener;
use super::wire::{HEADER_BYTES, subject};
use crate::ClusterError;
use crate::options::ClusterSettings;

/// An acknowledgement waits up to this long for an outgoing frame to carry it.
const TICK: Duration = Duration::from_millis(20);
/// A frame that the client has no room for by then counts as lost.
const PUBLISH_TIMEOUT: Duration = Duration::from_millis(500);

pub(crate) struct Connection {
    id: Uuid,
    settings: ClusterSettings,
    client: Client,
    prefix: String,
    frames: Subscriber,
    /// An empty message here says that some node has changed the roster.
    news: Subscriber,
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
        settings: ClusterSettings,
    ) -> Result<Self, ClusterError> {
        let bad_url = |problem| ClusterError::invalid("url", problem);
        let servers = settings.servers().map_err(bad_url)?;
        let (id, size) = (Uuid::now_v7(), settings.max_message_len());
        // A system's name may hold what a subject must not.
        let prefix = format!("quillon.{:016x}", xxh3_64(system.as_bytes()));
        let open = async {
            let client = connect(&servers, &settings).await?;
            Ok::<_, async_nats::Error>(Self {
                frames: client.subscribe(subject(&prefix, id)).await?,
                news: client.subscribe(format!("{prefix}.news")).await?,
                id,
                settings,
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
        let most = connection.client.max_payload();
        if size.max(HEADER_BYTES).saturating_add(HEADER_BYTES) > most {
            let problem = format!(
                "NATS takes {most} bytes at once, too few for {size} and a header of {HEADER_BYTES}; lower this, or raise the server's `max_payload`"
            );
            return Err(ClusterError::invalid("max-message-size", problem));
        }
        Ok(connection)
    }

    pub(crate) fn endpoint(&self, system: &ActorSystem, registry: Registry) -> Arc<Endpoint> {
        let random = || format!("node-{:08x}", self.id.as_u128() as u32);
        Arc::new(Endpoint {
            id: self.id,
            name: self.settings.node_name.clone().unwrap_or_else(random),
            system: system.clone(),
            registry,
            settings: self.settings.clone(),
            client: self.client.clone(),
            prefix: self.prefix.clone(),
            wake_io: Default::default(),
        })
    }

    /// The I/O task. It ends after [`Transport::disconnect`].
    pub(crate) async fn run(mut self, transport: &Transport, listener: &dyn Listener) {
        let local = &transport.local;
        let (mut tick, mut is_busy, mut strays) = (pin!(sleep(TICK)), false, 0_u64);
        while !transport.is_disconnecting.load(SeqCst) {
            tokio::select! {
                Some(frame) = self.frames.next() => if !inbound::receive(transport, listener, &frame.payload) {
                    strays += 1;
                    if strays.is_power_of_two() {
                        tracing::warn!(strays, "a frame was ignored: it is damaged, or from another version of Quillon");
                    }
                },
                Some(_) = self.news.next() => listener.roster_changed(),
                () = local.wake_io.notified() => {}
                () = &mut tick, if is_busy => {
                    let now = Instant::now();
                    transport.peers().iter().for_each(|peer| peer.link.tick(now));
                    tick.as_mut().reset(now + TICK);
                }
            }
            let was_busy = std::mem::take(&mut is_busy);
            for peer in transport.peers() {
                is_busy |= peer.check();
                send(&peer.link, false).await;
            }
            if is_busy && !was_busy && tick.is_elapsed() {
                tick.as_mut().reset(Instant::now() + TICK);
            }
            if transport.must_announce.swap(false, SeqCst) {
                publish(local, format!("{}.news", self.prefix).into(), Bytes::new()).await;
            }
        }
        for peer in transport.peers() {
            send(&peer.link, true).await;
        }
        if local.is_connected() {
            let _ = timeout(PUBLISH_TIMEOUT, self.client.flush()).await;
        }
    }
}

/// While NATS is away nothing is taken from a link, so its messages are known not to have arrived.
async fn send(link: &Link, is_last: bool) {
    while link.local.is_connected()
        && let Some(frame) = link.next_frame(is_last)
        && publish(&link.local, link.subject.clone(), frame.into()).await
        && !is_last
    {}
}

async fn publish(local: &Endpoint, subject: Subject, payload: Bytes) -> bool {
    let published = timeout(PUBLISH_TIMEOUT, local.client.publish(subject, payload));
    local.is_connected() && matches!(published.await, Ok(Ok(())))
}
