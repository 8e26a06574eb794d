//! The HTTP front door: readiness and the management API. It knows nothing of Raft or storage.

use std::io;
use std::net::TcpListener;

use actix_web::dev::Server;
use actix_web::{App, HttpRequest, HttpResponse, HttpServer, web};
use base64::Engine;
use leveret_broker::Broker;
use leveret_model::catalog::CatalogCommand;
use tokio::sync::watch;

/// Serves from the moment that the port is bound. Until `broker` has a value, the node is looking for its cluster.
pub fn serve(listener: TcpListener, broker: watch::Receiver<Option<Broker>>) -> io::Result<Server> {
    let app = move || {
        App::new()
            .app_data(web::Data::new(broker.clone()))
            .route("/health/ready", web::get().to(ready))
            .route("/api/vhosts/{name}", web::put().to(put_vhost))
    };
    Ok(HttpServer::new(app).workers(1).disable_signals().listen(listener)?.run())
}

type Slot = web::Data<watch::Receiver<Option<Broker>>>;

async fn ready(broker: Slot) -> HttpResponse {
    if broker.borrow().as_ref().is_some_and(Broker::is_ready) {
        HttpResponse::Ok().body("ready\n")
    } else {
        HttpResponse::ServiceUnavailable().body("not ready\n")
    }
}

async fn put_vhost(broker: Slot, name: web::Path<String>, request: HttpRequest) -> HttpResponse {
    let Some(broker) = broker.borrow().clone() else { return HttpResponse::ServiceUnavailable().finish() };
    let credentials =
        request.headers().get("authorization").and_then(|value| value.as_bytes().strip_prefix(b"Basic "));
    let credentials =
        credentials.and_then(|text| base64::prelude::BASE64_STANDARD.decode(text).ok()).unwrap_or_default();
    let credentials = String::from_utf8_lossy(&credentials);
    let (user, password) = credentials.split_once(':').unwrap_or_default();
    let is_local = request.peer_addr().is_some_and(|peer| peer.ip().to_canonical().is_loopback());
    let Ok(login) = broker.login(user, password.as_bytes(), is_local).await else {
        return HttpResponse::Unauthorized().finish();
    };
    let command = CatalogCommand::PutVhost {
        name: name.as_str().into(),
        options: Default::default(),
        creator: Some(login.user().clone()),
    };
    match broker.change(command).await {
        Ok(()) => HttpResponse::Created().finish(),
        Err(error) => HttpResponse::BadRequest().body(error.to_string()),
    }
}
