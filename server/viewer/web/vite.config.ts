import { gzipSync, strToU8 } from "fflate";
import { defineConfig, type Plugin } from "vite";

const LICENCES = "licences.md";

/**
 * Leaves each asset as a gzip, with the libraries' licences at the end of the script. fflate and a fixed time
 * give the same bytes on every machine, which zlib does not.
 */
const pack: Plugin = {
  name: "pack",
  generateBundle: {
    order: "post",
    handler(_, bundle) {
      const take = (name: string) => {
        const file = bundle[name] ?? this.error(`${name} was not built`);
        delete bundle[name];
        return file.type === "chunk" ? file.code : String(file.source);
      };
      const assets = {
        "assets/viewer.js.gz": `${take("assets/viewer.js")}\n/*!\n${take(LICENCES).replaceAll("*/", "* /")}*/\n`,
        "assets/viewer.css.gz": take("assets/viewer.css"),
      };
      for (const [fileName, text] of Object.entries(assets)) {
        this.emitFile({ type: "asset", fileName, source: gzipSync(strToU8(text), { level: 9, mtime: 0 }) });
      }
    },
  },
};

export default defineConfig({
  plugins: [pack],
  build: {
    modulePreload: false,
    license: { fileName: LICENCES },
    rolldownOptions: {
      // The libraries' "use client" is for servers that render React.
      checks: { moduleLevelDirective: false },
      // The server embeds these files by name.
      output: {
        entryFileNames: "assets/viewer.js",
        assetFileNames: "assets/viewer[extname]",
        comments: { legal: true },
      },
    },
  },
});
