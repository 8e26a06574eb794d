//! The HTTP front door: readiness, and RabbitMQ's management API with Leveret's additions.
//!
//! It translates. The rules are the broker's, and it knows nothing of Raft or storage.

mod access;
mod api;
mod call;
pub mod definitions;
mod error;
mod fields;
mod forms;
mod json;
mod listing;
mod message;
mod routes;

use std::io;
use std::net::TcpListener;

use actix_web::dev::Server;
use actix_web::middleware::DefaultHeaders;
use actix_web::{App, HttpResponse, HttpServer, web};
use leveret_broker::Broker;
use tokio::sync::watch;

use crate::error::ApiError;

/// The release that Leveret is tested against. Frameworks refuse to start without a recent one.
const RABBITMQ_VERSION: &str = "4.2.5";
const PRODUCT: &str = "Leveret";
const VERSION: &str = env!("CARGO_PKG_VERSION");

type Slot = web::Data<watch::Receiver<Option<Broker>>>;

/// Serves from the moment that the port is bound. Until `broker` has a value, the node is looking for its cluster.
pub fn serve(listener: TcpListener, broker: watch::Receiver<Option<Broker>>) -> io::Result<Server> {
    let app = move || {
        let headers = DefaultHeaders::new()
            .add(("cache-control", "no-store"))
            .add(("x-content-type-options", "nosniff"));
        App::new()
            .app_data(web::Data::new(broker.clone()))
            .wrap(headers)
            .route("/health/ready", web::get().to(ready))
            .configure(routes::install)
            .default_service(web::to(async || Err::<HttpResponse, _>(ApiError::NotFound)))
    };
    Ok(HttpServer::new(app).workers(1).tcp_nodelay(true).disable_signals().listen(listener)?.run())
}

async fn ready(broker: Slot) -> HttpResponse {
    if broker.borrow().as_ref().is_some_and(Broker::is_ready) {
        HttpResponse::Ok().body("ready\n")
    } else {
        HttpResponse::ServiceUnavailable().body("not ready\n")
    }
}
