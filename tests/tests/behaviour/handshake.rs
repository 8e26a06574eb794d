use std::time::Instant;

use amq_protocol::protocol::connection::TuneOk;
use lapin::types::AMQPValue;
use leveret_tests::*;

#[tokio::test]
async fn the_broker_introduces_itself_with_a_version_that_clients_can_parse() {
    let vhost = Vhost::create().await;
    let start = Raw::dial(vhost.node(0)).await.greet().await;
    let property = |name: &str| start.server_properties.inner()[name].as_long_string().unwrap().to_string();

    let version = property("version");
    assert!(version.contains('.') && version.split('.').all(|part| part.parse::<u32>().is_ok()), "{version}");
    assert_eq!(property("product"), "Leveret");
}

#[tokio::test]
async fn the_broker_offers_the_capabilities_and_limits_that_clients_look_for() {
    let vhost = Vhost::create().await;
    let mut raw = Raw::dial(vhost.node(0)).await;
    let start = raw.greet().await;

    let capabilities = start.server_properties.inner()["capabilities"].as_field_table().unwrap().inner();
    for name in [
        "publisher_confirms",
        "exchange_exchange_bindings",
        "basic.nack",
        "consumer_cancel_notify",
        "connection.blocked",
        "consumer_priorities",
        "authentication_failure_close",
        "per_consumer_qos",
        "direct_reply_to",
    ] {
        assert_eq!(capabilities.get(name), Some(&AMQPValue::Boolean(true)), "{name}");
    }
    let offered = start.mechanisms.to_string();
    assert!(["PLAIN", "AMQPLAIN"].iter().all(|name| offered.split(' ').any(|offer| offer == *name)));

    let tune = expect!(Connection connection::Tune, raw.log_in("PLAIN", b"\0guest\0guest").await);
    assert_eq!((tune.channel_max, tune.frame_max, tune.heartbeat), (2047, 131_072, 60));
}

#[tokio::test]
async fn guest_logs_in_with_amqplain() {
    let vhost = Vhost::create().await;
    let client = Client::connect(&format!("{}?auth_mechanism=amqplain", vhost.url(0))).await;
    client.queue("orders").await;
    assert!(vhost.has_queue("orders").await);
}

#[tokio::test]
async fn a_bad_login_is_told_403() {
    let vhost = Vhost::create().await;
    for (mechanism, response) in [
        ("PLAIN", &b"\0guest\0wrong"[..]),
        ("PLAIN", b"\0nobody\0guest"),
        ("AMQPLAIN", b"\x05LOGINS\0\0\0\x05guest\x08PASSWORDS\0\0\0\x05wrong"),
    ] {
        let mut raw = Raw::dial(vhost.node(0)).await;
        raw.greet().await;
        let close = expect!(Connection connection::Close, raw.log_in(mechanism, response).await);
        assert_eq!(close.reply_code, 403);
        assert!(close.reply_text.as_str().starts_with("ACCESS_REFUSED"), "{}", close.reply_text);
    }
}

#[tokio::test]
async fn a_client_of_another_protocol_is_told_which_one_is_spoken() {
    let vhost = Vhost::create().await;
    let mut raw = Raw::dial(vhost.node(0)).await;
    raw.write(b"AMQP\0\0\x07\x07").await;
    assert_eq!(raw.read_to_end().await, b"AMQP\0\0\x09\x01");
}

#[tokio::test]
async fn a_handshake_that_stalls_is_cut_off_after_ten_seconds() {
    let vhost = Vhost::create().await;
    let began = Instant::now();
    let mut raw = Raw::dial(vhost.node(0)).await;
    raw.greet().await;
    raw.read_to_end().await;
    assert!((9..15).contains(&began.elapsed().as_secs()), "{:?}", began.elapsed());
}

#[tokio::test]
async fn a_new_secret_is_answered() {
    let (_vhost, client, _) = setup().await;
    soon("update-secret-ok", client.connection.update_secret("guest".into(), "renewal".into()))
        .await
        .unwrap();
    assert!(!client.has_queue("orders").await);
}

#[tokio::test]
async fn no_frame_exceeds_the_smallest_frame_max() {
    let (vhost, publisher, _) = setup().await;
    let body = "0123456789".repeat(2_000);
    publisher.queue("large").await;
    publisher.publish("", "large", body.as_str()).await;

    let mut raw = Raw::open(vhost.node(1), &vhost.name, TuneOk { frame_max: 4096, ..Raw::TUNING }).await;
    expect!(Basic basic::GetOk, raw.call(method!(Basic basic::Get { queue: "large".into() })).await);
    let mut received = Vec::new();
    while received.len() < body.len() {
        let frame = raw.read_frame().await.unwrap();
        assert!(frame.len() <= 4096, "a frame of {} bytes", frame.len());
        if frame[0] == Raw::BODY {
            received.extend_from_slice(&frame[7..frame.len() - 1]);
        }
    }
    assert_eq!(received, body.as_bytes());
}

#[tokio::test]
async fn heartbeats_keep_an_idle_connection_open() {
    let vhost = Vhost::create().await;
    let mut raw = Raw::open(vhost.node(0), &vhost.name, TuneOk { heartbeat: 1, ..Raw::TUNING }).await;
    let heartbeat = Raw::frame(Raw::HEARTBEAT, 0, &[]);

    let began = Instant::now();
    while began.elapsed() < millis(4_000) {
        assert_eq!(raw.read_frame().await.as_ref(), Some(&heartbeat));
        raw.write(&heartbeat).await;
    }
    expect!(Basic basic::QosOk, raw.call(method!(Basic basic::Qos {})).await);
}

#[tokio::test]
async fn a_client_that_falls_silent_is_dropped_and_loses_what_it_held() {
    let (vhost, publisher, consumer) = setup().await;
    publisher.queue("jobs").await;
    publisher.publish("", "jobs", "job").await;
    let mut silent = Raw::open(vhost.node(2), &vhost.name, TuneOk { heartbeat: 1, ..Raw::TUNING }).await;
    let mut without_heartbeats = vhost.raw().await;
    expect!(Basic basic::GetOk, silent.call(method!(Basic basic::Get { queue: "jobs".into() })).await);

    silent.read_to_end().await;

    assert!(consumer.consume("jobs").await.next().await.redelivered);
    without_heartbeats.send(1, method!(Basic basic::Qos {})).await;
    assert_eq!(without_heartbeats.read_frame().await.unwrap()[0], Raw::METHOD);
}

#[tokio::test]
async fn channel_max_limits_how_many_channels_are_open_and_not_their_numbers() {
    let vhost = Vhost::create().await;
    let mut raw = Raw::open(vhost.node(0), &vhost.name, TuneOk { channel_max: 2, ..Raw::TUNING }).await;
    raw.send(u16::MAX, method!(Channel channel::Open {})).await;
    expect!(Channel channel::OpenOk, raw.method().await);

    raw.send(3, method!(Channel channel::Open {})).await;
    raw.assert_closed(Close::Connection(530), "has reached the negotiated channel_max (2)").await;
}

#[tokio::test]
async fn a_client_that_has_not_logged_in_may_send_only_small_frames() {
    let vhost = Vhost::create().await;
    let mut raw = Raw::dial(vhost.node(0)).await;
    raw.greet().await;
    let refusal = expect!(Connection connection::Close, raw.log_in("PLAIN", &[0; 8192]).await);
    assert_eq!(refusal.reply_code, 501);
}

#[tokio::test]
async fn a_close_is_answered_no_sooner_than_aiormq_can_bear() {
    let vhost = Vhost::create().await;
    let mut raw = vhost.raw().await;
    let began = Instant::now();
    raw.send(0, method!(Connection connection::Close {})).await;
    expect!(Connection connection::CloseOk, raw.method().await);
    assert!(began.elapsed() >= millis(5));
}
