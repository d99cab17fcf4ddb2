import { parse } from "csv-parse/sync";
import { download, expect, test } from "../support/fixtures.js";

async function exportTable(page) {
  const { name, bytes } = await download(page, page.getByRole("link", { name: "Export CSV" }));
  expect(name).toMatch(/\.csv$/);
  return parse(bytes, { columns: true, bom: true });
}

test("the CSV follows the table's filter and order", async ({ page, open }) => {
  await open("/jobs?q=sim-&sort=name&order=asc");
  expect(await exportTable(page)).toMatchObject([
    { name: "sim-alpha", cpus: "1" },
    { name: "sim-beta", cpus: "3" },
    { name: "sim-gamma", cpus: "2" },
  ]);
});

test("no name or account becomes a formula", async ({ page, open, ids }) => {
  await open("/jobs");
  const rows = await exportTable(page);
  expect(rows.find(({ id }) => id === ids["-1+1"])).toMatchObject({ name: "'-1+1", account: "'=1+1" });
  expect(rows.find(({ id }) => id === ids["+cmd"])).toMatchObject({ name: "'+cmd", account: `'@SUM(1,"2")` });
});

test("nodes and users export too", async ({ page, open }) => {
  await open("/nodes");
  expect(await exportTable(page)).toHaveLength(4);
  await open("/users");
  expect(await exportTable(page)).toHaveLength(1);
});

test("a plot exports as an image with something in it", async ({ page, open }) => {
  await open("/plan");
  const button = page
    .getByRole("region", { name: "Timeline", exact: true })
    .getByRole("button", { name: "Export PNG" });
  const { name, bytes } = await download(page, button);
  expect(name).toBe("timeline.png");
  expect(bytes.toString("latin1", 1, 4)).toBe("PNG");
  /* global createImageBitmap, OffscreenCanvas */
  const colours = await page.evaluate(
    async (bytes) => {
      const image = await createImageBitmap(new Blob([new Uint8Array(bytes)]));
      const canvas = new OffscreenCanvas(image.width, image.height).getContext("2d");
      canvas.drawImage(image, 0, 0);
      return new Set(new Uint32Array(canvas.getImageData(0, 0, image.width, image.height).data.buffer)).size;
    },
    [...bytes],
  );
  expect(colours).toBeGreaterThan(20);
});
