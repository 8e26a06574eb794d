use leveret_tests::*;

use crate::api::*;

#[tokio::test]
async fn lists_are_filtered_then_sorted_then_paged() {
    let (_vhost, client, api) = start().await;
    for (name, depth) in [("job.a", 2), ("job.b", 10), ("Job.c", 1), ("jobless", 20), ("mail", 0)] {
        client.queue(name).await;
        client.publish_all("", name, numbered(0..depth)).await;
    }

    let query =
        "name=job.&sort=messages&sort_reverse=true&page=1&page_size=2&columns=name,message_stats.publish";
    let expected = json!({
        "total_count": 5, "filtered_count": 3, "item_count": 2, "page": 1, "page_size": 2, "page_count": 2,
        "items": [{ "name": "job.b", "message_stats": { "publish": 10 } }, { "name": "job.a", "message_stats": { "publish": 2 } }],
    });
    assert_eq!(api.get(&format!("queues/@?{query}")).await, expected);
    assert_eq!(
        column(&api.get("queues/@?page=1&name=%5Em%7Cs$&use_regex=true").await["items"], "name"),
        ["jobless", "mail"]
    );
}

#[tokio::test]
async fn thousands_of_queues_are_each_listed_once() {
    let (_vhost, client, api) = start().await;
    let names: Vec<_> = (0..2500).map(|number| format!("q{number:04}")).collect();
    let queues: Vec<_> = names.iter().map(|name| json!({ "name": name })).collect();
    api.expect(200, "POST", "definitions/@", json!({ "queues": queues })).await;
    client.publish("", "q2400", "tea").await;

    assert_eq!(column(&api.get("queues/@").await, "name"), names);
    assert_eq!(api.get("queues/@?page=1&sort=messages&sort_reverse=true").await["items"][0]["name"], "q2400");
    api.expect(204, "DELETE", "vhosts/@", NO_BODY).await;
}

#[tokio::test]
async fn a_faulty_request_is_refused_by_name() {
    let (_vhost, _, api) = start().await;
    for (query, cause) in [
        ("page=2", "past the last"),
        ("page=1&page_size=501", "page_size"),
        ("name=(&use_regex=true", "name filter"),
    ] {
        api.refused(400, "GET", &format!("queues/@?{query}"), NO_BODY, cause).await;
    }
    api.refused(400, "PUT", "queues/@/q", json!({ "durable": "maybe" }), "true or false").await;
    api.refused(413, "PUT", "queues/@/q", json!({ "padding": "x".repeat(1 << 20) }), "1 MiB").await;
}
