//! Looks up localhost and the home folder. With an argument, it first does what tison's `main` does.

#[path = "../../crates/capture/src/name_service.rs"]
mod name_service;

fn main() {
    if std::env::args().len() > 1 {
        name_service::shun_name_service_modules();
    }
    std::net::ToSocketAddrs::to_socket_addrs("localhost:1").unwrap();
    print!("{}", std::env::home_dir().unwrap().display());
}
