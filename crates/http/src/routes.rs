//! Every route of the API, with the tag that it needs. A path with a `{vhost}` also needs the right to that.

use actix_web::http::Method;
use actix_web::{HttpRequest, HttpResponse, web};
use futures::future::LocalBoxFuture;
use serde_json::json;

use crate::Slot;
use crate::access::Tag;
use crate::api::*;
use crate::call::Call;
use crate::error::Reply;

struct Route {
    method: Method,
    tag: Tag,
    handle: fn(Call) -> LocalBoxFuture<'static, Reply>,
}

macro_rules! routes {
    ($($path:literal $($method:ident $tag:ident $handler:path),+;)*) => {
        /// The first path that fits wins.
        static ROUTES: &[(&str, &[Route])] = &[$((
            concat!("/api", $path),
            &[$(Route { method: Method::$method, tag: Tag::$tag, handle: |call| Box::pin($handler(call)) }),+],
        )),*];
    };
}

routes! {
    "" GET Management index;
    "/overview" GET Management overview::get;
    "/whoami" GET Management users::whoami;
    "/cluster-name" GET Management overview::cluster_name, PUT Administrator overview::rename_cluster;
    "/feature-flags" GET Management overview::feature_flags;
    "/nodes" GET Monitoring nodes::list;
    "/nodes/{name}" GET Monitoring nodes::get;

    "/aliveness-test/{vhost}" GET Management health::aliveness;
    "/healthchecks/node" GET Management health::serving;
    "/healthchecks/node/{name}" GET Monitoring health::node;
    "/health/checks/alarms" GET Management health::serving;
    "/health/checks/local-alarms" GET Management health::serving;
    "/health/checks/virtual-hosts" GET Management health::serving;
    "/health/checks/is-in-service" GET Management health::serving;
    "/health/checks/ready-to-serve-clients" GET Management health::serving;
    "/health/checks/metadata-store/initialized" GET Management health::serving;
    "/health/checks/node-is-quorum-critical" GET Management health::quorum;
    "/health/checks/port-listener/{name}" GET Management health::port;
    "/health/checks/protocol-listener/{name}" GET Management health::protocol;

    "/definitions" GET Administrator definitions::export, POST Administrator definitions::import;
    "/definitions/{vhost}" GET Administrator definitions::export, POST Administrator definitions::import;

    "/vhosts" GET Management vhosts::list;
    "/vhosts/{name}" GET Administrator vhosts::get, PUT Administrator vhosts::put, DELETE Administrator vhosts::delete;
    "/vhosts/{vhost}/permissions" GET Administrator permissions::list;
    "/vhosts/{vhost}/topic-permissions" GET Administrator absent::list;
    "/vhosts/{vhost}/connections" GET Management connections::list;
    "/vhosts/{vhost}/channels" GET Management channels::list;
    "/vhost-limits" GET Management vhosts::limits;
    "/vhost-limits/{vhost}" GET Management vhosts::limits;
    "/vhost-limits/{vhost}/{name}" PUT Administrator vhosts::put_limit, DELETE Administrator vhosts::delete_limit;

    "/users" GET Administrator users::list;
    "/users/without-permissions" GET Administrator users::without_permissions;
    "/users/bulk-delete" POST Administrator users::delete_many;
    "/users/{user}" GET Administrator users::get, PUT Administrator users::put, DELETE Administrator users::delete;
    "/users/{user}/permissions" GET Administrator permissions::list;
    "/users/{user}/topic-permissions" GET Administrator absent::list;
    "/permissions" GET Administrator permissions::list;
    "/permissions/{vhost}/{user}"
        GET Administrator permissions::get, PUT Administrator permissions::put, DELETE Administrator permissions::delete;

    "/policies" GET Management policies::list;
    "/policies/{vhost}" GET Management policies::list;
    "/policies/{vhost}/{name}" GET Management policies::get,
        PUT Policymaker policies::put, DELETE Policymaker policies::delete;
    "/operator-policies" GET Management policies::list;
    "/operator-policies/{vhost}" GET Management policies::list;
    "/operator-policies/{vhost}/{name}" GET Management policies::get,
        PUT Administrator policies::put, DELETE Administrator policies::delete;

    "/exchanges" GET Management exchanges::list;
    "/exchanges/{vhost}" GET Management exchanges::list;
    "/exchanges/{vhost}/{name}"
        GET Management exchanges::get, PUT Management exchanges::put, DELETE Management exchanges::delete;
    "/exchanges/{vhost}/{name}/publish" POST Management messages::publish;
    "/exchanges/{vhost}/{source}/bindings/source" GET Management bindings::from_exchange;
    "/exchanges/{vhost}/{exchange}/bindings/destination" GET Management bindings::to_destination;

    "/queues" GET Management queues::list;
    "/queues/detailed" GET Management queues::list;
    "/queues/{vhost}" GET Management queues::list;
    "/queues/{vhost}/{name}" GET Management queues::get, PUT Management queues::put, DELETE Management queues::delete;
    "/queues/{vhost}/{queue}/bindings" GET Management bindings::to_destination;
    "/queues/{vhost}/{name}/contents" DELETE Management queues::purge;
    "/queues/{vhost}/{name}/get" POST Management messages::get;
    "/queues/{vhost}/{name}/messages" GET Management messages::browse;
    "/queues/{vhost}/{name}/redrive" GET Management redrive::progress, POST Management redrive::start;

    "/bindings" GET Management bindings::list;
    "/bindings/{vhost}" GET Management bindings::list;
    "/bindings/{vhost}/e/{source}/q/{queue}" GET Management bindings::to_destination, POST Management bindings::create;
    "/bindings/{vhost}/e/{source}/e/{exchange}"
        GET Management bindings::to_destination, POST Management bindings::create;
    "/bindings/{vhost}/e/{source}/q/{queue}/{key}" GET Management bindings::get, DELETE Management bindings::delete;
    "/bindings/{vhost}/e/{source}/e/{exchange}/{key}" GET Management bindings::get, DELETE Management bindings::delete;

    "/scheduled/{vhost}" GET Management scheduled::list;
    "/scheduled/{vhost}/{name}"
        GET Management scheduled::get, PUT Management scheduled::reschedule, DELETE Management scheduled::cancel;

    "/connections" GET Management connections::list;
    "/connections/username/{user}" GET Management connections::list, DELETE Management connections::close;
    "/connections/{connection}" GET Management connections::get, DELETE Management connections::close;
    "/connections/{connection}/channels" GET Management channels::list;
    "/channels" GET Management channels::list;
    "/channels/{name}" GET Management channels::get;
    "/consumers" GET Management channels::consumers;
    "/consumers/{vhost}" GET Management channels::consumers;

    "/topic-permissions" GET Administrator absent::list;
    "/topic-permissions/{vhost}/{user}" GET Administrator absent::get, PUT Administrator absent::put;
    "/user-limits" GET Administrator absent::list;
    "/user-limits/{user}/{name}" PUT Administrator absent::put;
    "/parameters" GET Policymaker absent::list;
    "/parameters/{component}" GET Policymaker absent::list;
    "/parameters/{component}/{vhost}" GET Policymaker absent::list;
    "/parameters/{component}/{vhost}/{name}" GET Policymaker absent::get, PUT Policymaker absent::put;
    "/global-parameters" GET Administrator overview::global_parameters;
    "/global-parameters/{name}" GET Administrator overview::global_parameter, PUT Administrator absent::put;
    "/deprecated-features" GET Management absent::list;
    "/deprecated-features/used" GET Management absent::list;
}

pub fn install(config: &mut web::ServiceConfig) {
    for &(path, routes) in ROUTES {
        let handler = move |slot, request, payload| dispatch(routes, slot, request, payload);
        config.service(web::resource([path.to_owned(), format!("{path}/")]).to(handler));
    }
}

async fn dispatch(routes: &[Route], slot: Slot, request: HttpRequest, payload: web::Payload) -> Reply {
    let method = if request.method() == Method::HEAD { &Method::GET } else { request.method() };
    let Some(route) = routes.iter().find(|route| route.method == method) else {
        let allowed: Vec<_> = routes.iter().map(|route| route.method.as_str()).collect();
        return Ok(HttpResponse::MethodNotAllowed().insert_header(("allow", allowed.join(", "))).finish());
    };
    (route.handle)(Call::admit(&slot, request, payload, route.tag).await?).await
}

async fn index(call: Call) -> Reply {
    let rows = ROUTES.iter().flat_map(|(path, routes)| {
        routes
            .iter()
            .map(move |route| json!({ "method": route.method.as_str(), "path": path, "tag": route.tag }))
    });
    crate::listing::values(&call, rows.collect()).await
}
