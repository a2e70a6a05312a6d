//! One actor for each shopping cart, behind an axum service that shuts down with the system.
//!
//! Try `curl -X POST 127.0.0.1:3000/carts/ada/tea`, then `curl 127.0.0.1:3000/carts/ada`.

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use quillon::prelude::*;
use quillon::{AskError, phase};
use tokio::net::TcpListener;

/// Kept in memory only, so a cart that is left alone for half an hour is forgotten.
#[derive(Default)]
struct Cart {
    items: Vec<String>,
}

enum Command {
    Add(String, Reply<usize>),
    List(Reply<Vec<String>>),
}

impl Actor for Cart {
    type Message = Command;

    async fn handle(&mut self, command: Command, _: &mut Context<Self>) -> ActorResult {
        match command {
            Command::Add(item, reply) => {
                self.items.push(item);
                reply.send(self.items.len());
            }
            Command::List(reply) => reply.send(self.items.clone()),
        }
        Ok(())
    }
}

type Carts = State<Entities<Command>>;
type Response = Result<String, StatusCode>;

fn status(error: AskError) -> StatusCode {
    match error.is_timeout() {
        true => StatusCode::GATEWAY_TIMEOUT,
        false => StatusCode::SERVICE_UNAVAILABLE,
    }
}

async fn add(carts: Carts, Path((id, item)): Path<(String, String)>) -> Response {
    let count = carts.ask(id, |reply| Command::Add(item, reply)).await;
    Ok(count.map_err(status)?.to_string())
}

async fn list(carts: Carts, Path(id): Path<String>) -> Response {
    Ok(carts
        .ask(id, Command::List)
        .await
        .map_err(status)?
        .join(", "))
}

async fn start(listener: TcpListener) -> Result<ActorSystem, ActorError> {
    let system = ActorSystem::builder("shop").start().await?;
    let options = SpawnOptions::new()
        .mailbox(Mailbox::bounded(100))
        .passivate_after(std::time::Duration::from_secs(1_800));
    let carts = system.entities_with("carts", options, |_| Cart::default())?;
    let app = axum::Router::new()
        .route("/carts/{id}", get(list))
        .route("/carts/{id}/{item}", post(add))
        .with_state(carts);

    // The port closes when shutdown begins; the actors stay until the last request is answered.
    let shutdown = system.coordinated_shutdown().clone();
    let begun = async move { _ = shutdown.started().await };
    let server = axum::serve(listener, app).with_graceful_shutdown(begun);
    let server = tokio::spawn(server.into_future());
    let answered = |_| async { Ok(server.await??) };
    let shutdown = system.coordinated_shutdown();
    shutdown.add_task(phase::SERVICE_REQUESTS_DONE, "http", answered)?;
    Ok(system)
}

#[tokio::main]
async fn main() -> ActorResult {
    let system = start(TcpListener::bind("127.0.0.1:3000").await?).await?;
    println!("listening on http://127.0.0.1:3000");
    println!("{}", system.run_until_terminated().await?);
    Ok(())
}

#[tokio::test]
async fn each_cart_keeps_its_own_items() -> ActorResult {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    let system = start(listener).await?;
    for (request, body) in [
        ("POST /carts/ada/tea", "1"),
        ("POST /carts/a%2Fb/jam", "1"),
        ("POST /carts/ada/milk", "2"),
        ("GET /carts/ada", "tea, milk"),
    ] {
        let mut stream = tokio::net::TcpStream::connect(address).await?;
        stream
            .write_all(format!("{request} HTTP/1.0\r\n\r\n").as_bytes())
            .await?;
        let mut response = String::new();
        stream.read_to_string(&mut response).await?;
        assert!(response.ends_with(&format!("\r\n\r\n{body}")), "{response}");
    }
    assert!(system.terminate().await?.is_clean());
    Ok(())
}
