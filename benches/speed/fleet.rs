//! Hosts and Nodes of a realistic size. Half of the hosts are new, and half have joined and are
//! renewing.

use fixtures::{
    DOMAIN, Edit, HostFixture, build_client_csr, build_openshift_config, build_serving_csr,
    minutes_ago, with_creation_time,
};
use serde_json::{Value, json};

pub const HELD_PREFIX: &str = "held-";

pub struct Fleet {
    pub hosts: Vec<HostFixture>,
    pub inventory: Vec<Value>,
    pub nodes: Vec<Value>,
    /// One for each host.
    pub csrs: Vec<Value>,
}

fn build_items(count: usize, build_item: impl Fn(usize) -> Value) -> Vec<Value> {
    (0..count).map(build_item).collect()
}

fn with_hardware_details(host: Value) -> Value {
    let build_disk = |index| {
        json!({
            "name": format!("/dev/disk/by-path/pci-0000:3b:00.0-scsi-0:2:{index}:0"), "model": "PERC H740P", "type": "SSD",
            "serialNumber": format!("6d09466{index:025x}"), "wwn": format!("0x6d09466{index:09x}"), "sizeBytes": 959_656_755_200_u64,
        })
    };
    host.with_field(
        "status.hardware.cpu",
        json!({"arch": "x86_64", "count": 64, "flags": build_items(150, |index| json!(format!("flag_{index}")))}),
    )
    .with_field("status.hardware.storage", build_items(6, build_disk))
}

fn with_images(node: Value) -> Value {
    let build_image = |index| json!({"names": [format!("registry.example/release/component@sha256:{index:064x}")], "sizeBytes": 400_000_000});
    node.with_field("status.images", build_items(40, build_image))
}

impl Fleet {
    pub fn new(host_count: u16) -> Self {
        // Inventory has the whole name, so that any approver can admit these hosts.
        let hosts: Vec<_> = (0..host_count)
            .map(HostFixture::new_recent)
            .map(|host| host.clone().with_hostname(&host.fqdn))
            .collect();
        let (mut inventory, mut nodes, mut csrs) = Default::default();
        for (host, has_joined) in hosts.iter().zip([true, false].into_iter().cycle()) {
            let mut machine = host.build_machine();
            if has_joined {
                machine = machine
                    .with_field("status.nodeRef", json!({"kind": "Node", "name": host.fqdn}));
                Vec::push(&mut nodes, with_images(host.build_node()));
            }
            Vec::extend(
                &mut inventory,
                [
                    with_hardware_details(host.build_consumed_host(&machine)),
                    machine,
                ],
            );
            Vec::push(
                &mut csrs,
                with_creation_time(
                    if has_joined {
                        host.build_serving_csr()
                    } else {
                        host.build_client_csr()
                    },
                    minutes_ago(0),
                ),
            );
        }
        Self {
            hosts,
            inventory,
            nodes,
            csrs,
        }
    }

    /// The serving request of a joined host, under a new name.
    pub fn build_renewal(&self, index: usize, name: &str) -> Value {
        self.csrs[2 * index % (self.csrs.len() & !1).max(1)]
            .clone()
            .with_field("metadata.name", name)
    }

    /// Alternately an unknown requestor's CSR, and a joined host's for an address that is not its
    /// own.
    pub fn build_held_csr(&self, index: usize) -> Value {
        let node = &self.hosts[(index % self.hosts.len()) & !1].fqdn;
        let csr = match index % 2 {
            0 => build_client_csr(&format!("unknown-{index}.{DOMAIN}")),
            _ => build_serving_csr(node, &[node, &format!("2001:db8:2::{:x}", index % 0xffff)]),
        };
        with_creation_time(csr, minutes_ago(0))
            .with_field("metadata.name", format!("{HELD_PREFIX}{index}"))
    }

    /// Of the hosts that have not joined.
    pub fn list_client_csrs(&self) -> Vec<Value> {
        self.csrs.iter().skip(1).step_by(2).cloned().collect()
    }

    pub fn list_objects(&self) -> Vec<Value> {
        [
            &build_openshift_config()[..],
            &self.inventory,
            &self.nodes,
            &self.csrs,
        ]
        .concat()
    }
}
