import { notifyManager } from "@tanstack/react-query";
import { useSyncExternalStore } from "react";
import { isDisconnected, isUnreachable } from "./http";
import { client } from "./queries";

const cache = client.getQueryCache();

const subscribe = (listener: () => void) => cache.subscribe(notifyManager.batchCalls(listener));

function connection() {
  const failures = cache.findAll({ type: "active" }).map((query) => query.state.fetchFailureReason);
  if (failures.some(isUnreachable)) return "unreachable";
  return failures.some(isDisconnected) ? "unavailable" : "live";
}

/** The worst of how the calls behind the page are faring. */
export const useConnection = () => useSyncExternalStore(subscribe, connection);
