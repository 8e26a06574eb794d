//! Bytes that no client library would send end their own connection, and nothing else.

use leveret_tests::*;

/// Sends `bytes` on an open connection, and returns how the broker closed it.
async fn answer_to(bytes: &[u8]) -> Close {
    let (vhost, _, consumer) = setup().await;
    let bystander = vhost.client(2).await;
    bystander.queue("orders").await;
    let mut orders = consumer.consume("orders").await;

    let mut raw = vhost.raw().await;
    raw.write(bytes).await;
    let (close, _) = raw.closed().await;

    bystander.publish("", "orders", "unharmed").await;
    assert_eq!(orders.take(1).await, ["unharmed"]);
    close
}

#[tokio::test]
async fn a_frame_with_a_wrong_end_marker_is_a_frame_error() {
    let mut frame = Raw::method_frame(1, method!(Basic basic::Qos {}));
    *frame.last_mut().unwrap() = 0;
    assert_eq!(answer_to(&frame).await, Close::Connection(501));
}

#[tokio::test]
async fn a_frame_of_an_unknown_type_is_a_frame_error() {
    assert_eq!(answer_to(&Raw::frame(9, 1, b"what")).await, Close::Connection(501));
}

#[tokio::test]
async fn a_frame_beyond_frame_max_is_refused_before_it_is_read() {
    assert_eq!(answer_to(&[Raw::METHOD, 0, 1, 0x7F, 0xFF, 0xFF, 0xFF, 0]).await, Close::Connection(501));
}

#[tokio::test]
async fn a_method_cut_short_closes_the_connection() {
    let close = answer_to(&Raw::frame(Raw::METHOD, 1, &[0, 50, 0, 10, 0, 0, 200, b'q'])).await;
    assert!(matches!(close, Close::Connection(501 | 502)), "{close:?}");
}

#[tokio::test]
async fn an_unknown_method_closes_the_connection() {
    let close = answer_to(&Raw::frame(Raw::METHOD, 1, &[0, 60, 3, 231])).await;
    assert!(matches!(close, Close::Connection(501..=503 | 540)), "{close:?}");
}

#[tokio::test]
async fn a_body_with_no_publish_is_unexpected() {
    assert_eq!(answer_to(&Raw::frame(Raw::BODY, 1, b"stray")).await, Close::Connection(505));
}

#[tokio::test]
async fn a_method_in_the_middle_of_a_message_is_unexpected() {
    let frames =
        [Raw::announcement("orders", 10, &[0, 0]), Raw::method_frame(1, method!(Basic basic::Qos {}))];
    assert_eq!(answer_to(&frames.concat()).await, Close::Connection(505));
}

#[tokio::test]
async fn a_body_longer_than_announced_closes_the_connection() {
    let frames = [Raw::announcement("orders", 2, &[0, 0]), Raw::frame(Raw::BODY, 1, b"too long")];
    let close = answer_to(&frames.concat()).await;
    assert!(matches!(close, Close::Connection(501 | 505)), "{close:?}");
}

#[tokio::test]
async fn headers_that_cannot_be_parsed_never_reach_a_consumer() {
    let unknown_field_type = [0x20, 0, 0, 0, 0, 3, 1, b'k', b'?'];
    let close = answer_to(&Raw::announcement("orders", 0, &unknown_field_type)).await;
    assert!(matches!(close, Close::Connection(_)), "{close:?}");
}

#[tokio::test]
async fn a_method_on_a_channel_that_is_not_open_is_a_channel_error() {
    assert_eq!(answer_to(&Raw::method_frame(7, method!(Basic basic::Qos {}))).await, Close::Connection(504));
}

#[tokio::test]
async fn opening_a_channel_twice_is_a_channel_error() {
    assert_eq!(
        answer_to(&Raw::method_frame(1, method!(Channel channel::Open {}))).await,
        Close::Connection(504)
    );
}

#[tokio::test]
async fn half_a_message_is_never_delivered() {
    let (vhost, publisher, consumer) = setup().await;
    publisher.queue("orders").await;
    let mut raw = vhost.raw().await;
    raw.write(&[Raw::announcement("orders", 10, &[0, 0]), Raw::frame(Raw::BODY, 1, b"half")].concat()).await;
    raw.hang_up().await;
    raw.read_to_end().await;

    publisher.publish("", "orders", "whole").await;
    assert_eq!(consumer.drain("orders").await, ["whole"]);
}

#[tokio::test]
async fn a_message_sent_a_byte_at_a_time_arrives() {
    let (vhost, _, consumer) = setup().await;
    consumer.queue("orders").await;
    let mut raw = vhost.raw().await;
    for byte in Raw::publication("orders", "tea") {
        raw.write(&[byte]).await;
        tokio::time::sleep(millis(1)).await;
    }
    assert_eq!(consumer.consume("orders").await.take(1).await, ["tea"]);
}
