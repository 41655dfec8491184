<?xml version="1.0" encoding="UTF-8"?>
<ruleset name="ratelimiter">
    <file>benches</file>
    <file>php</file>
    <file>tests</file>
    <arg name="extensions" value="php"/>
    <arg value="s"/>
    <rule ref="PSR12"/>
    <!-- Scripts both declare and run. -->
    <rule ref="PSR1.Files.SideEffects">
        <exclude-pattern>*/benches/*</exclude-pattern>
        <exclude-pattern>*/tests/*</exclude-pattern>
        <exclude-pattern>*/php/examples/*</exclude-pattern>
    </rule>
</ruleset>
