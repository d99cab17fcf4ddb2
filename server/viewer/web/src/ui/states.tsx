import type { UseQueryResult } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { isSignedOut } from "../api/http";

export function Empty({ title, children }: { title: string; children?: ReactNode }) {
  return (
    <div className="empty" role="status">
      <strong>{title}</strong>
      {children && <p>{children}</p>}
    </div>
  );
}

interface Props<Answer> {
  query: UseQueryResult<Answer>;
  children: (answer: Answer) => ReactNode;
}

/** Shows a call's last answer, under its error if it has since failed. `App` tells of an ended session. */
export function Loaded<Answer>({ query: { data, error }, children }: Props<Answer>) {
  return (
    <>
      {error && !isSignedOut(error) && (
        <p className="problem" role="alert">
          {error.message}
        </p>
      )}
      {data && children(data)}
      {!data && !error && (
        <p className="empty loading" role="status">
          Loading…
        </p>
      )}
    </>
  );
}
