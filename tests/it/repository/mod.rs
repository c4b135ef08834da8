//! The project itself: the layout of its source, and its packages.

mod layout;
mod packaging;
mod system_names;
