import { useEffect, useRef } from "react";

/** Long enough for a head to restart, or for a blip in the network to pass. */
const PATIENCE_MS = 3000;

const isElsewhere = (link: string) => new URL(link).origin !== location.origin;

/** Resolves if the head answers at all, and takes its cookie. */
async function visit(link: string) {
  await fetch(link, { mode: "no-cors", credentials: "include", signal: AbortSignal.timeout(PATIENCE_MS) });
  return link;
}

/** Signs in to the other heads, so that bookmarks to them work, and moves to one if this head is lost. */
export function useFailover(links: string[] | undefined, isLost: boolean) {
  const hasVisited = useRef(false);
  useEffect(() => {
    if (!links || hasVisited.current) return;
    hasVisited.current = true;
    void Promise.allSettled(links.filter(isElsewhere).map(visit));
  }, [links]);

  useEffect(() => {
    if (!links || !isLost) return;
    let isWanted = true;
    const move = (link: string) => {
      if (!isWanted) return;
      isWanted = false;
      location.replace(`${link}&next=${encodeURIComponent(location.pathname + location.search)}`);
    };
    const timer = setInterval(() => {
      // If none answers, the next round asks again.
      Promise.any(links.filter(isElsewhere).map(visit)).then(move, () => undefined);
    }, PATIENCE_MS);
    return () => {
      isWanted = false;
      clearInterval(timer);
    };
  }, [links, isLost]);
}
