//! Tests that run the real binary.

mod browser;
mod support;
mod terminal;

mod annotate;
mod arguments;
mod browsing;
mod clients;
mod cluster;
mod code;
mod collapse;
mod corpus;
mod diff;
mod doctor;
mod events;
mod export;
mod flamegraph;
mod formats;
mod hybrid;
mod inspect;
mod list;
mod manual;
mod merging;
mod messages;
mod names;
mod page;
mod pt;
mod pt_packets;
mod record;
mod report;
mod safety;
mod script;
mod stacks;
mod stat;
mod top;
mod views;
