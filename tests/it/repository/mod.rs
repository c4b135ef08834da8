//! The project itself: the layout of its source, its manual, and its packages.

mod layout;
mod manual;
mod npm_launcher;
mod packaging;
mod reference_pages;
mod system_names;
