//! Finding GPUs from what their drivers publish, with no vendor's library.

use std::{
    fs,
    path::{Path, PathBuf},
};

use qorum_common::config::Gpu;

/// `root` is `/` but in tests.
pub fn detect(root: &Path) -> Vec<Gpu> {
    let nvidia =
        entries(&root.join("proc/driver/nvidia/gpus")).into_iter().filter_map(|folder| nvidia(root, &folder));
    let amd = entries(&root.join("sys/class/kfd/kfd/topology/nodes"))
        .into_iter()
        .filter_map(|folder| amd(root, &folder));
    nvidia.chain(amd).collect()
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

fn value<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(key)).map(str::trim)
}

/// The driver lists every GPU of the machine, even in a container that has only some.
fn nvidia(root: &Path, folder: &Path) -> Option<Gpu> {
    let text = fs::read_to_string(folder.join("information")).ok()?;
    let uuid = value(&text, "GPU UUID:").filter(|uuid| !uuid.contains('?'))?;
    let device = root.join(format!("dev/nvidia{}", value(&text, "Device Minor:")?));
    device.exists().then(|| Gpu { uuid: uuid.into(), devices: vec![device] })
}

/// CPUs are in the same list, with no SIMD units.
fn amd(root: &Path, folder: &Path) -> Option<Gpu> {
    let text = fs::read_to_string(folder.join("properties")).ok()?;
    let number = |key| value(&text, key)?.parse::<u64>().ok().filter(|number| *number > 0);
    let (_, id, minor) = (number("simd_count ")?, number("unique_id ")?, number("drm_render_minor ")?);
    let names = entries(&root.join(format!("sys/class/drm/renderD{minor}/device/drm")));
    let devices = names.iter().filter_map(|name| Some(root.join("dev/dri").join(name.file_name()?)));
    let devices: Vec<_> = devices.filter(|device| device.exists()).collect();
    (!devices.is_empty()).then(|| Gpu { uuid: format!("GPU-{id:016x}"), devices })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gpus_of_both_vendors_are_found_if_their_device_nodes_are_here() {
        let root = tempfile::tempdir().unwrap();
        for (path, contents) in [
            (
                "proc/driver/nvidia/gpus/0000:3b:00.0/information",
                "Model: \t X\nGPU UUID: \t GPU-aa-01\nDevice Minor: \t 2\n",
            ),
            (
                "proc/driver/nvidia/gpus/0000:5e:00.0/information",
                "GPU UUID: \t GPU-elsewhere\nDevice Minor: \t 3\n",
            ),
            ("dev/nvidia2", ""),
            ("sys/class/kfd/kfd/topology/nodes/0/properties", "simd_count 0\ndrm_render_minor 0\n"),
            (
                "sys/class/kfd/kfd/topology/nodes/1/properties",
                "simd_count 440\ndrm_render_minor 128\nunique_id 255\n",
            ),
            ("sys/class/drm/renderD128/device/drm/card1", ""),
            ("sys/class/drm/renderD128/device/drm/renderD128", ""),
            ("dev/dri/card1", ""),
            ("dev/dri/renderD128", ""),
        ] {
            fs::create_dir_all(root.path().join(path).parent().unwrap()).unwrap();
            fs::write(root.path().join(path), contents).unwrap();
        }
        let gpu = |uuid: &str, devices: &[&str]| Gpu {
            uuid: uuid.into(),
            devices: devices.iter().map(|device| root.path().join(device)).collect(),
        };
        let expected = [
            gpu("GPU-aa-01", &["dev/nvidia2"]),
            gpu("GPU-00000000000000ff", &["dev/dri/card1", "dev/dri/renderD128"]),
        ];
        assert_eq!(detect(root.path()), expected);
    }
}
