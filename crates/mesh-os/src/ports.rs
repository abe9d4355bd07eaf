//! Whether a TCP port is free on this machine.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use socket2::{Domain, Socket, Type};

/// It binds and never listens, so nothing can connect. Without `SO_REUSEADDR`, which the standard library would set,
/// a server on any one address is in the way.
pub fn is_free(port: u16) -> bool {
    let is_in_use = |address: SocketAddr| {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None);
        // Any other failure, such as a machine without IPv6, says nothing about the port.
        socket.and_then(|socket| socket.bind(&address.into())).is_err_and(|error| error.kind() == ErrorKind::AddrInUse)
    };
    !is_in_use((Ipv4Addr::UNSPECIFIED, port).into()) && !is_in_use((Ipv6Addr::UNSPECIFIED, port).into())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_server_on_loopback_makes_its_port_taken() {
        let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        assert!(!super::is_free(server.local_addr().unwrap().port()));
    }
}
