import { useMemo } from "react";
import { useUrl, withQuery } from "../../url";

/** As many as the server sums in one plot. */
export const MAX_SELECTED = 1000;

const join = (names: Iterable<string>) => [...new Set(names)].slice(0, MAX_SELECTED).join(",");

export const nodesPath = (names: string[]) => withQuery("/nodes", { node: join(names) });

export type Selection = ReturnType<typeof useSelection>;

export function useSelection() {
  const url = useUrl();
  const joined = url.get("node");
  const names = useMemo(() => new Set(joined.split(",").filter(Boolean)), [joined]);
  const set = (next: string[]) => url.set({ node: join(next), offset: url.get("offset") }, { replace: true });
  return {
    joined,
    names,
    add: (more: string[]) => set([...names, ...more]),
    toggle: (name: string) => set(names.has(name) ? [...names].filter((other) => other !== name) : [...names, name]),
    clear: () => set([]),
  };
}
