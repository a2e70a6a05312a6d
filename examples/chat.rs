//! A chat server. Connect with `nc 127.0.0.1 4000`, and type `/join ROOM NAME`, text, or `/leave`.
//!
//! Each connection is an actor and each room an entity. A client that reads slowly misses lines
//! and is told how many; one that stops reading is dropped. Neither holds up its room.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::{SinkExt, StreamExt, stream};
use quillon::prelude::*;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::codec::{FramedRead, FramedWrite, LinesCodec};

const LONGEST_LINE: usize = 16 * 1024;
const STALL: Duration = Duration::from_secs(2);

enum RoomCommand {
    Join(SocketAddr, String, Recipient<Arc<str>>),
    Say(SocketAddr, String),
    Leave(SocketAddr),
}

struct Member {
    name: String,
    lines: Recipient<Arc<str>>,
    missed: u64,
}

#[derive(Default)]
struct Room {
    members: HashMap<SocketAddr, Member>,
}

impl Room {
    fn announce(&mut self, line: String) {
        let line = Arc::<str>::from(line);
        for Member { lines, missed, .. } in self.members.values_mut() {
            let apology = || format!("* you missed {missed} lines").into();
            if *missed > 0 && lines.try_tell(apology()).is_ok() {
                *missed = 0;
            }
            if *missed > 0 || lines.try_tell(line.clone()).is_err() {
                *missed += 1;
            }
        }
    }
}

impl Actor for Room {
    type Message = RoomCommand;

    async fn handle(&mut self, command: RoomCommand, ctx: &mut Context<Self>) -> ActorResult {
        match command {
            RoomCommand::Join(peer, name, lines) => {
                ctx.watch_with(&lines, RoomCommand::Leave(peer));
                let line = format!("* {name} joined");
                self.members.insert(
                    peer,
                    Member {
                        name,
                        lines,
                        missed: 0,
                    },
                );
                self.announce(line);
            }
            RoomCommand::Say(peer, text) => {
                if let Some(member) = self.members.get(&peer) {
                    self.announce(format!("<{}> {text}", member.name));
                }
            }
            RoomCommand::Leave(peer) => {
                if let Some(member) = self.members.remove(&peer) {
                    ctx.unwatch(&member.lines);
                    self.announce(format!("* {} left", member.name));
                }
            }
        }
        if self.members.is_empty() {
            ctx.passivate();
        }
        Ok(())
    }
}

enum SessionEvent {
    Typed(String),
    Show(Arc<str>),
    HungUp,
}

struct Session {
    peer: SocketAddr,
    reader: Option<OwnedReadHalf>,
    writer: FramedWrite<OwnedWriteHalf, LinesCodec>,
    rooms: Entities<RoomCommand>,
    room: Option<Recipient<RoomCommand>>,
}

impl Session {
    async fn show(&mut self, line: &str) -> ActorResult {
        Ok(tokio::time::timeout(STALL, self.writer.send(line)).await??)
    }

    async fn leave(&mut self) -> ActorResult {
        if let Some(room) = self.room.take() {
            room.send(RoomCommand::Leave(self.peer)).await?;
        }
        Ok(())
    }

    async fn obey(&mut self, mut line: String, ctx: &mut Context<Self>) -> ActorResult {
        // What one client types must not drive another's terminal.
        line.retain(|c| !c.is_control());
        match (&line.split(' ').collect::<Vec<_>>()[..], &self.room) {
            (["/join", room, name], _) => {
                self.leave().await?;
                let lines = ctx.myself().map(SessionEvent::Show);
                let join = RoomCommand::Join(self.peer, name.to_string(), lines);
                Ok(self.room.insert(self.rooms.get(room)).send(join).await?)
            }
            (["/leave"], _) => self.leave().await,
            (_, Some(room)) => Ok(room.send(RoomCommand::Say(self.peer, line)).await?),
            (_, None) => self.show("* first type: /join ROOM NAME").await,
        }
    }
}

impl Actor for Session {
    type Message = SessionEvent;

    async fn started(&mut self, ctx: &mut Context<Self>) -> ActorResult {
        let reader = self.reader.take().ok_or("a session starts once")?;
        let lines = FramedRead::new(reader, LinesCodec::new_with_max_length(LONGEST_LINE));
        // A line that is too long, or is not text, ends the stream.
        let typed = lines.map(|line| match line {
            Ok(line) => SessionEvent::Typed(line),
            Err(error) => SessionEvent::Show(format!("* goodbye: {error}").into()),
        });
        ctx.attach_stream(typed.chain(stream::iter([SessionEvent::HungUp])));
        Ok(())
    }

    async fn handle(&mut self, event: SessionEvent, ctx: &mut Context<Self>) -> ActorResult {
        match event {
            SessionEvent::Typed(line) => self.obey(line, ctx).await?,
            SessionEvent::Show(line) => self.show(&line).await?,
            SessionEvent::HungUp => ctx.stop(),
        }
        Ok(())
    }
}

struct Door {
    listener: Arc<TcpListener>,
    rooms: Entities<RoomCommand>,
}

impl Actor for Door {
    type Message = std::io::Result<(TcpStream, SocketAddr)>;

    async fn started(&mut self, ctx: &mut Context<Self>) -> ActorResult {
        let listener = self.listener.clone();
        ctx.attach_stream(stream::poll_fn(move |cx| {
            listener.poll_accept(cx).map(Some)
        }));
        Ok(())
    }

    async fn handle(&mut self, accepted: Self::Message, ctx: &mut Context<Self>) -> ActorResult {
        if accepted.is_err() {
            // Such as running out of file descriptors, which trying again at once would not mend.
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        let (socket, peer) = accepted?;
        socket.set_nodelay(true)?;
        let (reader, writer) = socket.into_split();
        let session = Session {
            peer,
            reader: Some(reader),
            writer: FramedWrite::new(writer, LinesCodec::new()),
            rooms: self.rooms.clone(),
            room: None,
        };
        let options = SpawnOptions::new().mailbox(Mailbox::bounded(256));
        ctx.spawn_once_with(peer.to_string(), options, session)?;
        Ok(())
    }
}

async fn start(listener: TcpListener) -> Result<ActorSystem, ActorError> {
    let system = ActorSystem::builder("chat").start().await?;
    // A quiet room must keep its members, so it passivates only when the last has left.
    let options = SpawnOptions::new()
        .mailbox(Mailbox::bounded(64))
        .passivate_after(Duration::ZERO);
    let rooms = system.entities_with("rooms", options, |_| Room::default())?;
    // A restart would stop the sessions, which are the door's children.
    let options = SpawnOptions::new().supervision(Supervision::resume());
    let listener = Arc::new(listener);
    system.spawn_once_with("door", options, Door { listener, rooms })?;
    Ok(system)
}

#[tokio::main]
async fn main() -> ActorResult {
    let system = start(TcpListener::bind("127.0.0.1:4000").await?).await?;
    println!("listening on 127.0.0.1:4000");
    println!("{}", system.run_until_terminated().await?);
    Ok(())
}

#[cfg(test)]
mod tests {
    use tokio_util::codec::Framed;

    use super::*;

    struct Client(Framed<TcpStream, LinesCodec>);

    impl Client {
        async fn join(server: SocketAddr, room: &str, name: &str) -> Self {
            let socket = TcpStream::connect(server).await.unwrap();
            socket.set_nodelay(true).unwrap();
            let mut client = Self(Framed::new(socket, LinesCodec::new()));
            client.say(&format!("/join {room} {name}")).await;
            assert_eq!(client.hear().await, format!("* {name} joined"));
            client
        }

        async fn say(&mut self, line: &str) {
            self.0.send(line).await.unwrap();
        }

        async fn hear(&mut self) -> String {
            let line = tokio::time::timeout(Duration::from_secs(30), self.0.next());
            line.await.unwrap().unwrap().unwrap()
        }
    }

    #[tokio::test]
    async fn rooms_are_apart_and_outlast_clients_that_leave_hang_up_or_stall() -> ActorResult {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let server = listener.local_addr()?;
        let system = start(listener).await?;
        let mut a = Client::join(server, "rust", "a").await;
        let mut b = Client::join(server, "rust", "b").await;
        let mut c = Client::join(server, "tea", "c").await;
        assert_eq!(a.hear().await, "* b joined");
        a.say("hello\u{7}").await;
        assert_eq!([a.hear().await, b.hear().await], ["<a> hello"; 2]);

        b.say("/join tea b").await;
        assert_eq!(a.hear().await, "* b left");
        assert_eq!(c.hear().await, "* b joined");
        drop(b);
        assert_eq!(c.hear().await, "* b left");

        let _stalled = Client::join(server, "rust", "stalled").await;
        assert_eq!(a.hear().await, "* stalled joined");
        let text = "x".repeat(LONGEST_LINE);
        loop {
            a.say(&text).await;
            match a.hear().await {
                line if line == "* stalled left" => break,
                line => assert_eq!(line, format!("<a> {text}")),
            }
        }
        assert!(system.terminate().await?.is_clean());
        Ok(())
    }
}
