//! The part to replace with your own network stack and drivers.
//!
//! Here a serial port leads to a module that holds one TCP connection, and shows that on a pin. The
//! addresses are those of an STM32F407, whose clocks and pins are taken to be set up.

use core::ptr::{read_volatile, write_volatile};
use core::time::Duration;

const SERIAL_STATUS: *mut u32 = 0x4000_4400 as _;
const SERIAL_DATA: *mut u32 = 0x4000_4404 as _;
const PINS_IN: *mut u32 = 0x4002_0010 as _;
const PINS_OUT: *mut u32 = 0x4002_0014 as _;
const TIMER_MILLIS: *mut u32 = 0x4000_0024 as _;
const RANDOM_STATUS: *mut u32 = 0x5006_0804 as _;
const RANDOM_DATA: *mut u32 = 0x5006_0808 as _;

fn get(register: *mut u32) -> u32 {
    // SAFETY: each is one of the registers above, and there is one thread.
    unsafe { read_volatile(register) }
}

fn set(register: *mut u32, value: u32) {
    // SAFETY: as above.
    unsafe { write_volatile(register, value) }
}

pub fn uptime() -> Duration {
    Duration::from_millis(get(TIMER_MILLIS).into())
}

pub fn random() -> [u8; 32] {
    core::array::from_fn(|_| {
        while get(RANDOM_STATUS) & 1 == 0 {}
        get(RANDOM_DATA) as u8
    })
}

pub fn is_connected() -> bool {
    get(PINS_IN) & 1 != 0
}

pub fn hang_up() {
    set_pin(1, true);
    while is_connected() {}
    set_pin(1, false);
}

pub fn read() -> Option<u8> {
    (get(SERIAL_STATUS) & (1 << 5) != 0).then(|| get(SERIAL_DATA) as u8)
}

/// Gives how many bytes were taken.
pub fn write(bytes: &[u8]) -> usize {
    let has_room = |_: &&u8| get(SERIAL_STATUS) & (1 << 7) != 0;
    bytes.iter().take_while(has_room).inspect(|&&byte| set(SERIAL_DATA, byte.into())).count()
}

pub fn set_pin(pin: u8, is_high: bool) {
    set(PINS_OUT, (get(PINS_OUT) & !(1 << pin)) | (u32::from(is_high) << pin));
}
