import { useEffect, useId, type ReactNode } from "react";

interface Props {
  title: string;
  note?: ReactNode;
  actions?: ReactNode;
  children: ReactNode;
}

function Heading({ note, actions, children }: Omit<Props, "title">) {
  return (
    <div className="heading">
      <div>
        {children}
        {note && <p className="muted">{note}</p>}
      </div>
      {actions && <div className="controls">{actions}</div>}
    </div>
  );
}

export function Page({ title, children, ...rest }: Props) {
  useEffect(() => {
    document.title = `${title} · Qorum`;
    scrollTo(0, 0);
  }, [title]);
  return (
    <>
      <Heading {...rest}>
        <h1>{title}</h1>
      </Heading>
      {children}
    </>
  );
}

export function Panel({ title, children, ...rest }: Props) {
  const id = useId();
  return (
    <section className="panel" aria-labelledby={id}>
      <Heading {...rest}>
        <h2 id={id}>{title}</h2>
      </Heading>
      {children}
    </section>
  );
}

/** Names beside their values. Those without a value are left out. */
export function Facts({ of, className = "facts" }: { of: Record<string, ReactNode>; className?: string }) {
  return (
    <dl className={className}>
      {Object.entries(of)
        .filter(([, value]) => Boolean(value) || value === 0)
        .map(([name, value]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ))}
    </dl>
  );
}
