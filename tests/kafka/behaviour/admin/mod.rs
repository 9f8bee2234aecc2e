mod acls;
mod configs;
mod groups;
mod leadership;
mod offsets;
mod topics;
