//! Proof that a node knows the cluster's secret, without sending it.

use bytes::Bytes;
use hmac::{Hmac, Mac};
use prost::Message;
use sha2::Sha256;
use tonic::metadata::{BinaryMetadataValue, MetadataMap};
use tonic::service::Interceptor;
use tonic::{Request, Status};

use super::wire::{HelloReply, Introduction, Pass};
use crate::NodeName;

const HEADER: &str = "leveret-pass-bin";

#[derive(Debug, Clone, PartialEq, Eq, Hash, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("the request has no pass")]
    NoPass,
    #[error("the two nodes have different secrets")]
    WrongSecret,
    #[error("the request is for node {meant}, but reached node {reached}")]
    WrongRecipient { meant: NodeName, reached: NodeName },
    #[error("the two nodes belong to different clusters")]
    WrongCluster,
}

#[derive(Clone)]
pub(crate) struct Secret(Hmac<Sha256>);

impl Secret {
    pub fn new(secret: &str) -> Self {
        Self(Hmac::new_from_slice(secret.as_bytes()).expect("HMAC takes keys of any length"))
    }

    pub fn issue(&self, cluster: u64, sender: NodeName, recipient: NodeName) -> Presenter {
        let mut pass = Pass { cluster, sender, recipient, proof: Bytes::new() };
        pass.proof = proof(self.of_pass(&pass));
        Presenter(BinaryMetadataValue::from_bytes(&pass.encode_to_vec()))
    }

    pub fn check(&self, headers: &MetadataMap, node: NodeName) -> Result<Pass, Refusal> {
        let encoded = headers.get_bin(HEADER).and_then(|value| value.to_bytes().ok());
        let pass = encoded.and_then(|encoded| Pass::decode(encoded).ok()).ok_or(Refusal::NoPass)?;
        self.of_pass(&pass).verify_slice(&pass.proof).map_err(|_| Refusal::WrongSecret)?;
        if pass.recipient != node {
            return Err(Refusal::WrongRecipient { meant: pass.recipient, reached: node });
        }
        Ok(pass)
    }

    pub fn answer(&self, challenge: &[u8], introduction: &Introduction) -> HelloReply {
        let introduction = Bytes::from(introduction.encode_to_vec());
        HelloReply { proof: proof(self.of(&[b"hello", challenge, &introduction])), introduction }
    }

    pub fn check_answer(&self, challenge: &[u8], reply: HelloReply) -> Result<Introduction, Refusal> {
        let expected = self.of(&[b"hello", challenge, &reply.introduction]);
        expected.verify_slice(&reply.proof).map_err(|_| Refusal::WrongSecret)?;
        Introduction::decode(reply.introduction).map_err(|_| Refusal::WrongSecret)
    }

    fn of_pass(&self, pass: &Pass) -> Hmac<Sha256> {
        let fields = [pass.cluster, pass.sender, pass.recipient].map(u64::to_be_bytes);
        self.of(&[b"pass", fields.as_flattened()])
    }

    fn of(&self, parts: &[&[u8]]) -> Hmac<Sha256> {
        let add = |mac: Hmac<Sha256>, part: &&[u8]| {
            mac.chain_update((part.len() as u64).to_be_bytes()).chain_update(part)
        };
        parts.iter().fold(self.0.clone(), add)
    }
}

fn proof(mac: Hmac<Sha256>) -> Bytes {
    Bytes::copy_from_slice(&mac.finalize().into_bytes())
}

/// Adds a pass to every request.
#[derive(Clone)]
pub(crate) struct Presenter(BinaryMetadataValue);

impl Interceptor for Presenter {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        request.metadata_mut().insert_bin(HEADER, self.0.clone());
        Ok(request)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(secret: &Secret, recipient: NodeName) -> MetadataMap {
        secret.issue(7, 1, recipient).call(Request::new(())).unwrap().metadata().clone()
    }

    #[test]
    fn a_pass_admits_only_with_the_same_secret_at_the_node_it_names() {
        let secret = Secret::new("tea");
        let pass = secret.check(&headers(&secret, 2), 2).unwrap();
        assert_eq!((pass.cluster, pass.sender), (7, 1));

        let misdirected = secret.check(&headers(&secret, 2), 3);
        assert_eq!(misdirected, Err(Refusal::WrongRecipient { meant: 2, reached: 3 }));
        assert_eq!(secret.check(&headers(&Secret::new("coffee"), 2), 2), Err(Refusal::WrongSecret));
        assert_eq!(secret.check(&MetadataMap::new(), 2), Err(Refusal::NoPass));
    }

    #[test]
    fn an_answer_counts_only_for_its_own_challenge() {
        let secret = Secret::new("tea");
        let introduction = Introduction { shards: 8, ..Default::default() };
        let reply = secret.answer(b"first", &introduction);
        assert_eq!(secret.check_answer(b"first", reply.clone()), Ok(introduction));
        assert_eq!(secret.check_answer(b"second", reply), Err(Refusal::WrongSecret));
    }
}
