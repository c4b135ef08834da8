//! Answers the DNS lookups of a confined process from its policy alone, so that no query leaves the
//! machine.

use std::io;

use simple_dns::rdata::RData;
use simple_dns::{CLASS, Packet, PacketFlag, RCODE, ResourceRecord, TYPE};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use super::context::BrokerContext;
use crate::harness::{Destination, is_host_name};

pub(super) const PORT: u16 = 53;
/// A made-up address is good for as long as the process runs.
const SECONDS_TO_LIVE: u32 = 3600;

/// Answers queries over TCP, where each message is preceded by its length.
pub(super) async fn serve_stream(stream: TcpStream, context: &BrokerContext) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let mut query = vec![0; stream.read_u16().await?.into()];
        stream.read_exact(&mut query).await?;
        let answer = answer(&query, context).ok_or(io::ErrorKind::InvalidData)?;
        stream.write_all(&[&(answer.len() as u16).to_be_bytes(), &answer[..]].concat()).await?;
    }
}

/// Answers one query, or returns `None` if the bytes are not one. A listed name has one IPv4
/// address and no other record.
pub(super) fn answer(query: &[u8], context: &BrokerContext) -> Option<Vec<u8>> {
    let query = Packet::parse(query).ok()?;
    let question = query.questions.first()?;
    let labels: Vec<_> = question.qname.as_bytes().map(String::from_utf8_lossy).collect();
    let name = labels.join(".").to_ascii_lowercase();

    let mut reply = Packet::new_reply(query.id());
    reply.set_flags(PacketFlag::RECURSION_DESIRED | PacketFlag::RECURSION_AVAILABLE);
    reply.questions.push(question.clone());
    let address = context.policy.borrow_mut().look_up(&name);
    match address {
        Some(address) if question.qtype == TYPE::A.into() => {
            let name = question.qname.clone();
            let data = RData::A(address.into());
            reply.answers.push(ResourceRecord::new(name, CLASS::IN, SECONDS_TO_LIVE, data));
        }
        Some(_) => {}
        None => {
            *reply.rcode_mut() = RCODE::NameError;
            note_refusal(&name, context);
        }
    }
    reply.build_bytes_vec_compressed().ok()
}

/// Logs a refused lookup, unless the resolver made it on its own account. Resolvers ask for the
/// name of an address, and try each name with the search domains added.
fn note_refusal(name: &str, context: &BrokerContext) {
    let policy = context.policy.borrow();
    let refusals = &context.refusals;
    let is_known = |stem: &str| policy.knows(stem) || refusals.has(&Destination::named(stem));
    if name.ends_with(".arpa") || policy.without_search_domain(name).any(is_known) {
        return;
    }
    if is_host_name(name) {
        refusals.refuse(&Destination::named(name), "a lookup of");
    } else {
        refusals.refuse_unlistable(&format!("a lookup of {name:?}"));
    }
}
