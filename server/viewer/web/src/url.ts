import { useSearchParams } from "wouter";

export type Params<Name extends string = string> = Partial<Record<Name, string | number>>;

/** Leaves out what is empty, which the API would refuse. */
export function withQuery(path: string, params: Params) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(params)) {
    if (value !== undefined && value !== "") query.set(name, String(value));
  }
  return query.size > 0 ? `${path}?${query}` : path;
}

export const jobPath = (id: string) => `/jobs/${encodeURIComponent(id)}`;

/** A page's state, which lives in the URL so that it can be reloaded and shared. */
export function useUrl() {
  const [params, setParams] = useSearchParams();
  const get = (name: string) => params.get(name) ?? "";
  return {
    get,
    /** Those of these that are set. */
    pick: <Name extends string>(...names: Name[]) =>
      Object.fromEntries(names.filter(get).map((name) => [name, get(name)])) as Partial<Record<Name, string>>,
    /** An empty value removes a parameter. Any change goes back to the first page, unless it sets `offset`. */
    set(changes: Params, options?: { replace: boolean }) {
      const next = new URLSearchParams(location.search);
      for (const [name, value] of Object.entries({ offset: "", ...changes })) {
        if (value) next.set(name, String(value));
        else next.delete(name);
      }
      setParams(next, options);
    },
  };
}
