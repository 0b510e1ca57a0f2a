export const Initial = ({ of }: { of: string }) => (
  <span className="initial" data-letter={[...of][0]} aria-hidden />
);
