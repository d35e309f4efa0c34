//! Opens packet and HCI sockets. This is the agent's only unsafe code: rustix has no type for the
//! address of either, so one is made here from its bytes.
#![expect(unsafe_code, reason = "a socket address that rustix has no type for")]

use std::num::NonZero;
use std::os::fd::OwnedFd;

use rustix::io::Result;
use rustix::net::addr::{SocketAddrLen, SocketAddrStorage};
use rustix::net::{
    AddressFamily, Protocol, SocketAddrAny, SocketFlags, SocketType, bind, getsockname, netdevice,
    socket_with,
};

const ETH_P_ALL: u16 = 3;
const BTPROTO_HCI: NonZero<u32> = NonZero::<u32>::MIN;
/// Gives sole use of a controller, so that no other program can turn its scan into an active one.
const HCI_CHANNEL_USER: u16 = 1;

/// A socket that receives every frame of one interface, and that interface's hardware type.
pub(super) fn open_packet(interface: &str) -> Result<(OwnedFd, u16)> {
    // With no protocol until it is bound, it picks up nothing from other interfaces.
    let socket = socket_with(AddressFamily::PACKET, SocketType::RAW, SocketFlags::CLOEXEC, None)?;
    let index = netdevice::name_to_index(&socket, interface)?;
    // struct sockaddr_ll: family, protocol, interface, hardware type, and what a bind ignores.
    let mut address = [0; 20];
    address[..2].copy_from_slice(&AddressFamily::PACKET.as_raw().to_ne_bytes());
    address[2..4].copy_from_slice(&ETH_P_ALL.to_be_bytes());
    address[4..8].copy_from_slice(&index.to_ne_bytes());
    bind(&socket, &from_bytes(address))?;
    let hardware = match *as_bytes(&getsockname(&socket)?) {
        [_, _, _, _, _, _, _, _, first, second, ..] => u16::from_ne_bytes([first, second]),
        _ => 0,
    };
    Ok((socket, hardware))
}

/// A socket to one Bluetooth controller, which must be powered off.
pub(super) fn open_hci(index: u16) -> Result<OwnedFd> {
    let (family, protocol) = (AddressFamily::BLUETOOTH, Protocol::from_raw(BTPROTO_HCI));
    let socket = socket_with(family, SocketType::RAW, SocketFlags::CLOEXEC, Some(protocol))?;
    // struct sockaddr_hci: family, controller, channel.
    let [[a, b], [c, d], [e, f]] = [family.as_raw(), index, HCI_CHANNEL_USER].map(u16::to_ne_bytes);
    bind(&socket, &from_bytes([a, b, c, d, e, f]))?;
    Ok(socket)
}

fn from_bytes<const N: usize>(bytes: [u8; N]) -> SocketAddrAny {
    const { assert!(N >= 2 && N <= size_of::<SocketAddrStorage>()) };
    // SAFETY: `read` copies N bytes one by one, so needs no alignment, and all N are initialised.
    // Each caller lays them out as the address of the family that they start with.
    unsafe { SocketAddrAny::read(bytes.as_ptr().cast(), N as SocketAddrLen) }
}

fn as_bytes(address: &SocketAddrAny) -> &[u8] {
    // SAFETY: a `SocketAddrAny` holds `addr_len` initialised bytes, and the slice borrows from it.
    unsafe { std::slice::from_raw_parts(address.as_ptr().cast(), address.addr_len() as usize) }
}
