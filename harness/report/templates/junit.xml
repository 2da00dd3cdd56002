<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="quorate" tests="{{ self.case_count() }}" failures="{{ tally.failed }}" errors="{{ tally.inconclusive }}" time="{{ report.seconds()|fmt("{:.3}") }}">
  <testsuite name="quorate" tests="{{ self.case_count() }}" failures="{{ tally.failed }}" errors="{{ tally.inconclusive }}" skipped="{{ tally.skipped }}" time="{{ report.seconds()|fmt("{:.3}") }}" timestamp="{{ report.started }}">
    <properties>
      <property name="version" value="{{ report.version }}"/>
      <property name="seed" value="{{ report.seed_list() }}"/>
      {%- if let Some(decision) = decision %}
      <property name="decision" value="{{ decision }}"/>
      {%- endif %}
      {%- for (name, value) in self.subject_properties() %}
      <property name="{{ name }}" value="{{ value }}"/>
      {%- endfor %}
    </properties>
    {%- for row in report.scenarios %}
    <testcase name="{{ row.title() }}" classname="{{ self.class(row) }}" time="{{ row.seconds|fmt("{:.3}") }}">
      <properties>
        <property name="seed" value="{{ row.seed }}"/>
        {%- for (name, seconds) in row.judgement.measures %}
        <property name="measure.{{ name }}" value="{{ seconds }}"/>
        {%- endfor %}
        {%- for (name, seconds) in row.judgement.not_recovered %}
        <property name="not-recovered.{{ name }}" value="{{ seconds }}"/>
        {%- endfor %}
      </properties>
      {%- match row.judgement.verdict %}
      {%- when Verdict::Pass %}
      <system-out>{{ self.terminal_output(row) }}</system-out>
      {%- when Verdict::Fail %}
      <failure type="{{ self.failure_type(row) }}" message="{{ self.message(row) }}">{{ self.terminal_output(row) }}</failure>
      {%- when Verdict::Inconclusive %}
      <error type="inconclusive" message="{{ self.message(row) }}">{{ self.terminal_output(row) }}</error>
      {%- when Verdict::Skipped %}
      <skipped message="{{ self.message(row) }}"/>
      {%- endmatch %}
    </testcase>
    {%- endfor %}
    {%- for extra in extra_cases %}
    <testcase name="{{ extra.name }}" classname="{{ extra.class }}" time="0.000">
      {%- if let Some(failure) = extra.failure %}
      <failure type="{{ failure }}" message="{{ extra.message }}"/>
      {%- else %}
      <error type="inconclusive" message="{{ extra.message }}"/>
      {%- endif %}
    </testcase>
    {%- endfor %}
  </testsuite>
</testsuites>
