<?php

declare(strict_types=1);

namespace RateLimiter\Tests\Extension;

/** What Reflection says of some classes, as plain values that compare across processes. */
final class Declarations
{
    public static function of(array $classes): array
    {
        sort($classes);

        return array_combine($classes, array_map(fn ($name) => self::ofClass(new \ReflectionClass($name)), $classes));
    }

    private static function ofClass(\ReflectionClass $class): array
    {
        $members = [];
        foreach ($class->getProperties(\ReflectionProperty::IS_PUBLIC) as $property) {
            $members["\$$property->name"] = self::modifiers($property) . " {$property->getType()}";
        }
        foreach ($class->getMethods() as $method) {
            $parameters = implode(', ', array_map(self::ofParameter(...), $method->getParameters()));
            $members[$method->name] = self::modifiers($method) . " ($parameters): {$method->getReturnType()}";
        }
        ksort($members);
        $interfaces = $class->getInterfaceNames();
        sort($interfaces);

        return [
            'final' => $class->isFinal(),
            'parent' => get_parent_class($class->name),
            'interfaces' => $interfaces,
            'constants' => $class->getConstants(),
            'members' => $members,
        ];
    }

    private static function ofParameter(\ReflectionParameter $parameter): string
    {
        return implode(' ', array_filter([
            ...array_map(fn ($attribute) => "#[{$attribute->getName()}]", $parameter->getAttributes()),
            (string) $parameter->getType(),
            ($parameter->isPassedByReference() ? '&' : '') . ($parameter->isVariadic() ? '...' : ''),
            "\$$parameter->name",
            $parameter->isDefaultValueAvailable() ? '= ' . json_encode($parameter->getDefaultValue()) : '',
        ]));
    }

    private static function modifiers(\ReflectionProperty|\ReflectionMethod $member): string
    {
        return implode(' ', \Reflection::getModifierNames($member->getModifiers()));
    }
}
