//! The other end of a socket, from the tables of its network namespace.

use std::collections::HashMap;
use std::fs;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};

/// More sockets than this are forgotten.
const MOST_SOCKETS: usize = 1 << 16;
const LISTENING: &str = "0A";

/// By inode. It is empty for a socket that has no peer with an address.
#[derive(Default)]
pub(super) struct Peers(HashMap<u64, String>);

impl Peers {
    /// `tid` is a thread that has the socket.
    pub fn of(&mut self, tid: i32, inode: u64) -> &str {
        if self.0.len() > MOST_SOCKETS {
            self.0.clear();
        }
        for table in ["unix", "tcp", "tcp6", "udp", "udp6"] {
            if self.0.contains_key(&inode) {
                break;
            }
            let text = fs::read(format!("/proc/{tid}/net/{table}")).unwrap_or_default();
            let text = String::from_utf8_lossy(&text);
            if table == "unix" {
                let inodes =
                    text.lines().filter_map(|line| line.split_whitespace().nth(6)?.parse().ok());
                self.0.extend(inodes.map(|inode| (inode, "a local socket".into())));
            } else {
                self.0.extend(peers_in(&text));
            }
        }
        self.0.entry(inode).or_default()
    }
}

/// A client's port is chosen anew for each connection, and is left out.
fn peers_in(table: &str) -> Vec<(u64, String)> {
    let row = |line| {
        let fields: Vec<_> = str::split_whitespace(line).collect();
        let [_, own, peer, state, _, _, _, _, _, inode, ..] = fields[..] else { return None };
        Some((inode.parse().ok()?, address(own)?.port(), address(peer)?, state == LISTENING))
    };
    let rows: Vec<(u64, _, _, _)> = table.lines().filter_map(row).collect();
    let served: Vec<u16> = rows.iter().filter(|row| row.3).map(|row| row.1).collect();
    let name = |(inode, port, peer, _): (u64, u16, SocketAddr, bool)| match peer.port() {
        0 => (inode, String::new()),
        _ if served.contains(&port) => (inode, format!("a client at {}", peer.ip())),
        _ => (inode, peer.to_string()),
    };
    rows.into_iter().map(name).collect()
}

/// The kernel prints each 32 bits of an address as a number of this machine.
fn address(text: &str) -> Option<SocketAddr> {
    let (host, port) = text.split_once(':')?;
    let word = |index: usize| {
        Some(u32::from_str_radix(host.get(8 * index..8 * index + 8)?, 16).ok()?.to_ne_bytes())
    };
    let host = match host.len() {
        8 => IpAddr::from(word(0)?),
        _ => {
            let bytes = [word(0)?, word(1)?, word(2)?, word(3)?];
            Ipv6Addr::from(<[u8; 16]>::try_from(bytes.as_flattened()).ok()?).to_canonical()
        }
    };
    Some(SocketAddr::new(host, u16::from_str_radix(port, 16).ok()?))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_server_has_its_port_and_a_client_has_none() {
        let table = "sl local_address rem_address st tx rx tr retrnsmt uid timeout inode
            0: 0100007F:1538 00000000:0000 0A 0:0 0:0 0 0 0 11 1
            1: 0100007F:1538 0200007F:C001 01 0:0 0:0 0 0 0 12 1
            2: 0200007F:C001 0100007F:1538 01 0:0 0:0 0 0 0 13 1
            3: 00000000000000000000000001000000:C002 00000000000000000000000001000000:0050 01 0:0 0:0 0 0 0 14";
        let names = Vec::from_iter(super::peers_in(table).into_iter().map(|(_, name)| name));
        assert_eq!(names, ["", "a client at 127.0.0.2", "127.0.0.1:5432", "[::1]:80"]);
    }
}
