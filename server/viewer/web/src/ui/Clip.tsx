/** Text of any length, cut to fit a cell. Hovering shows it whole. */
export function Clip({ text, className = "" }: { text: string; className?: string }) {
  return (
    <span className={`clip ${className}`} title={text}>
      {text}
    </span>
  );
}
