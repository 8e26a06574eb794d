use leveret_tests::*;
use serde_json::Value;

use crate::api::*;

/// The user's hash is one that RabbitMQ made of the password "p".
fn file(vhost: &str) -> String {
    include_str!("definitions.json").replace('@', vhost)
}

fn parsed(vhost: &str) -> Value {
    serde_json::from_str(&file(vhost)).unwrap()
}

#[tokio::test]
async fn an_export_of_rabbitmq_works_once_imported_and_the_answer_lists_what_was_left() {
    let (vhost, _, api) = start().await;

    let answer = api.expect(200, "POST", "definitions", parsed(&api.vhost)).await;

    let skipped = &answer["skipped"];
    let kinds = "user_limits topic_permission parameter policy_key policy_key exchange queue binding";
    assert_eq!(column(skipped, "kind").join(" "), kinds);
    assert_eq!([0, 1, 2].map(|index| &skipped[index]["restricts_access"]), [true, true, false]);
    let shop = Api { login: Some(format!("{}-shop:p", api.vhost)), ..api.clone() };
    let client = Client::connect(&shop.url(vhost.node(2))).await;
    client.publish("shop", "eu.tea", "tea").await;
    // The policy that lost its only key still shields the queue from the one with a TTL of 0.
    assert_eq!(client.drain("orders").await, ["tea"]);
    assert_eq!(api.get("queues/@/orders").await["operator_policy"], "cap");
    assert_eq!(api.expect(200, "POST", "definitions", parsed(&api.vhost)).await, answer);
}

#[tokio::test]
async fn one_fault_and_nothing_is_imported() {
    let (_vhost, _, api) = start().await;
    for (pointer, value, cause) in [
        ("/bindings/0/destination", "lost", "no queue 'lost'"),
        ("/exchanges/0/type", "topik", "topik"),
        ("/permissions/0/read", "(", "invalid pattern"),
        ("/policies/0/definition/message-ttl", "soon", "policy 'brief'"),
        ("/users/0/hashing_algorithm", "bcrypt", "bcrypt"),
    ] {
        let mut faulty = parsed(&api.vhost);
        *faulty.pointer_mut(pointer).unwrap() = value.into();
        api.refused(400, "POST", "definitions", faulty, cause).await;
        api.expect(404, "GET", "users/@-shop", NO_BODY).await;
        assert_eq!(api.get("queues/@").await, json!([]));
    }
}

#[tokio::test]
async fn a_vhost_is_copied_by_an_upload_of_its_export_even_as_windows_saves_it() {
    let (_vhost, client, source) = start().await;
    let (_other, _, copy) = start().await;
    source.expect(200, "POST", "definitions", parsed(&source.vhost)).await;
    client.bind_exchange("amq.fanout", "shop", "eu.#").await;
    let mut exported = source.get("definitions/@").await;
    source.refused(400, "POST", "definitions", exported.clone(), "/api/definitions/{vhost}").await;

    let text = format!("\u{feff}{exported:#}").replace('\n', "\r\n");
    let mut form =
        b"--edge\r\nContent-Disposition: form-data; name=\"file\"; filename=\"d.json\"\r\n\r\n".to_vec();
    form.extend(text.encode_utf16().flat_map(u16::to_le_bytes).chain(*b"\r\n--edge--\r\n"));
    let answer = copy
        .send_bytes("POST", "definitions/@", ("content-type", "multipart/form-data; boundary=edge"), form)
        .await;

    assert_eq!(answer.status, 200, "{answer:?}");
    exported["original_vhost_name"] = copy.vhost.as_str().into();
    assert_eq!(copy.get("definitions/@").await, exported);
}
